package dml

import (
	"cmp"
	"context"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// materialized makes one statement of a change and of the parts that run before it.
type materialized struct {
	*Change
	node exec.Node
}

func (o materialized) Run(ctx context.Context, call *exec.Call) (result exec.Result, err error) {
	if o.uses.Clock != "" {
		defer call.Session.HoldClock()()
	}
	err = call.Session.LockingReads(o.written.settings.Isolation, func() error {
		return call.Session.Atomically(ctx, func() error {
			call, err := o.checkGuards(ctx, call)
			if err == nil {
				result, err = o.node.Run(ctx, call)
			}
			if _, kept := result.Rows.(*exec.Buffer); err == nil && result.Rows != nil && !kept { // they would end with the transaction
				result, err = Buffered(call, result.Rows)
			}
			return err
		})
	})
	if err != nil {
		return exec.Result{}, err
	}
	call.Cost.Technique = exec.FanOut
	return result, nil
}

func (o materialized) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	var s steps
	dryRuns, err := o.dryRuns(ctx, call)
	if err != nil {
		return nil, err
	}
	s.send("dry run", dryRuns...)
	rest, err := o.node.Steps(ctx, call)
	return append(s, rest...), err
}

// Apart reports whether a table that the change only reads does not lie beside
// the rows that it writes.
func (c *Change) Apart(it *scope.Item) bool {
	w := c.written
	if w.unknown || w.unsharded && len(w.tables) > 0 {
		return false
	}
	return it.Unsharded && !w.unsharded || it.Table != nil && it.Sharded() && !slices.ContainsFunc(w.tables, func(t *target) bool { return t.Sharded() })
}

// Judge returns the judge of the change's parts. Locking says that they read the latest rows.
func (c *Change) Judge(locking bool) materialize.Judge { return judge{c, locking} }

type judge struct {
	*Change
	locking bool
}

func (j judge) Watch(ctx context.Context, call *exec.Call, query sqltext.Expr, read func(*exec.Call) (int, error)) (failure, err error) {
	f, rows := j.reader(unguarded(call), j.written.settings), 0
	w, err := f.watch(func(call *exec.Call) (err error) {
		rows, err = read(call)
		return err
	})
	if err != nil || w.warning == nil {
		return nil, err
	}
	if j.locking {
		query = latest(call.Env, query, f.settings)
	}
	err = f.strictError(ctx, query, rows, w)
	if number := errno.Of(err); fault.IsRefusal(err) || number != 0 && number != errno.LockDeadlock && number != errno.LockWaitTimeout {
		return err, nil
	}
	return nil, err
}

func (j judge) Steps() []exec.Step {
	var s steps
	s.warnings(j.reader(nil, j.written.settings).strict)
	return s
}

// latest is sqltext's Latest for a query that is not parsed yet.
func latest(env *exec.Env, e sqltext.Expr, settings *value.Settings) sqltext.Expr {
	text := sqltext.Scan(e.SQL, env.Names)
	if text.Parse() != nil {
		return e // running it reports why
	}
	return text.Latest(sqltext.Binding{Args: e.Args}, settings.MariaDB)
}

// checkSubqueries returns the error that one server finds in the change's
// subqueries, and that no shard would see once they have run first.
func (c *Change) checkSubqueries() (err error) {
	if slices.ContainsFunc(c.scope.Blocks, func(b *scope.Block) bool {
		return b.Use.Kind == scope.AsSet && (b.Node != nil && b.Node.Limit != nil || b.Use.Comparison.Right.(*sqlparser.Subquery).Select.GetLimit() != nil)
	}) {
		return errno.New(errno.NotSupportedYet, "This version of MySQL doesn't yet support 'LIMIT & IN/ALL/ANY/SOME subquery'")
	}
	for _, subquery := range sqltext.Own[*sqlparser.Subquery](c.AST) {
		err = cmp.Or(err, checkTarget(c.Statement, subquery, c.written.settings, c.written.has))
	}
	return err
}

// checkTarget returns MySQL's error if a subquery reads a table that the
// statement writes to, other than through a derived table or WITH. MariaDB allows it.
func checkTarget(s *sqltext.Statement, subquery sqlparser.SQLNode, settings *value.Settings, isTarget func(table string, aliased bool) bool) (err error) {
	sqltext.Walk(subquery, func(node sqlparser.SQLNode) bool {
		item, ok := node.(*sqlparser.AliasedTableExpr)
		if !ok {
			_, with := node.(*sqlparser.With)
			return !with
		}
		name, ok := item.Expr.(sqlparser.TableName)
		if table := cmp.Or(s.Logical(name), sqlparser.String(name)); ok && !settings.MariaDB && isTarget(table, item.As.NotEmpty()) {
			err = errno.New(errno.UpdateTableUsed, "You can't specify target table '%s' for update in FROM clause", table)
		}
		return false
	})
	return err
}

func (w *written) has(table string, _ bool) bool {
	return slices.Contains(w.others, table) || slices.ContainsFunc(w.tables, func(t *target) bool { return t.Name == table })
}
