package write

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/inline"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

const errTargetInSubquery = 1093

// resolving is an UPDATE or DELETE with subqueries that its shards cannot
// answer. It runs those that stand by themselves first, and then the statement
// with their rows in their place.
type resolving struct {
	*change
	written *written
	// queries holds the parenthesis that opens each subquery.
	queries []int
	// refusal stands if none of them can be resolved.
	refusal error
}

// resolveFirst returns the operator for a change that was refused as it is.
func (c *change) resolveFirst(w *written, refusal error) (run.Operator, error) {
	o := &resolving{change: c, written: w, refusal: refusal}
	for i := 0; i < len(c.Tokens) && !c.hasWith; i++ {
		if !c.Is(i, "(") || !c.Is(i+1, "SELECT", "WITH") {
			continue
		}
		// An earlier round's rows name no table.
		if c.readsAnyTable(c.Inside(i)) {
			o.queries = append(o.queries, i)
		}
		i = c.Tokens[i].Pair
	}
	if len(o.queries) == 0 || !fault.IsRefusal(refusal) {
		return nil, refusal
	}
	return o, nil
}

func (c *change) readsAnyTable(span sqltext.Span) bool {
	for i := span.From; i < span.To; i++ {
		if c.Is(i, "FROM", "JOIN") && !c.Is(i+1, "(", "JSON_TABLE", "DUAL") {
			return true
		}
	}
	return false
}

func (o *resolving) Explain(ctx context.Context, call *run.Call) (steps []run.Step, err error) {
	for _, open := range o.queries {
		part, err := call.Explain(ctx, o.Render(o.Inside(open), call.Logical()))
		if err != nil {
			return nil, err
		}
		steps = append(steps, part...)
	}
	return append(steps, run.LocalStep(o.verb(), run.FanOut, o.verb()+" with the rows of each subquery in its place")), nil
}

func (o *resolving) Run(ctx context.Context, call *run.Call) (result run.Result, err error) {
	callersTransaction := call.Session.InTransaction()
	err = call.Session.Atomically(ctx, func() error {
		if o.hazards.Clock != "" {
			if err := holdClock(ctx, call); err != nil {
				return err
			}
		}
		var sql sqltext.Builder
		in, from := call.Logical(), 0
		for _, open := range o.queries {
			rows, err := o.resolve(ctx, call, open, callersTransaction)
			if backend.ErrorNumber(err) == errUnknownColumn {
				continue // it is correlated
			} else if err != nil {
				return err
			}
			sql.Add(o.Render(sqltext.Span{From: from, To: open}, in)).Text(" ").Add(rows).Text(" ")
			from = o.Next(open)
		}
		if from == 0 {
			return o.refusal
		}
		e := sql.Add(o.Render(sqltext.Span{From: from, To: len(o.Tokens)}, in)).Expr().Wrap(o.Lead(), "")
		operator, err := call.Plan(e.SQL)
		if err != nil {
			return err
		}
		part := call.Part(e.Args)
		part.Discard = o.Returning().Empty()
		result, err = operator.Run(ctx, part)
		return err
	})
	if err != nil {
		return run.Result{}, err
	}
	call.Cost.Technique = run.FanOut
	return result, nil
}

// resolve returns what stands for a subquery, with its parentheses.
func (o *resolving) resolve(ctx context.Context, call *run.Call, open int, locking bool) (sqltext.Expr, error) {
	e := o.Render(o.Inside(open), call.Logical())
	text := sqltext.Scan(e.SQL, call.Names)
	if err := text.Parse(); err != nil || text.Traits(text.All()).Random != "" {
		return sqltext.Expr{}, o.refusal
	}
	header, err := inline.Header(ctx, call, e)
	if err != nil {
		return sqltext.Expr{}, err
	}
	derived := o.tables.From <= open && open < o.tables.To && o.Is(open-1, "JOIN", ",", "FROM", "UPDATE", "USING")
	if err := o.checkTarget(text); err != nil && !derived {
		return sqltext.Expr{}, err
	}
	exists := o.Is(open-1, "EXISTS")
	if statement, ok := text.AST.(sqlparser.TableStatement); ok && statement.GetLimit() == nil {
		if sel, ok := statement.(*sqlparser.Select); ok && sel.Lock != sqlparser.NoLock {
			locking = false
		} else if exists {
			e = e.Wrap("", " LIMIT 1")
		} else if o.written.settings.SelectLimit != run.NoLimit {
			e = e.Wrap("", noLimit)
		}
	}
	if locking {
		e = latest(e, text.AST)
	}
	// Plain numbers can be routed by, and let a shard use its index.
	if integers := len(header) == 1 && strings.HasSuffix(header[0].Type, "INT"); exists || integers && o.Is(open-1, "IN", "=") {
		_, rows, err := query(ctx, call, e)
		switch {
		case err != nil:
			return sqltext.Expr{}, err
		case len(rows) == 0:
			return sqltext.Expr{SQL: "(SELECT 0 FROM DUAL WHERE FALSE)"}, nil
		case exists:
			return sqltext.Expr{SQL: "(SELECT 0)"}, nil
		case o.Is(open-1, "IN") || len(rows) == 1 && !o.Is(o.Next(open), "-"):
			return integerList(rows), nil
		}
	}
	scalar := len(header) == 1 && !derived && !o.Is(open-1, "IN", "ALL", "ANY", "SOME")
	if precision := o.written.settings.DivPrecision; scalar && mayBeQuotient(header[0], precision) && divides(text, text.All()) {
		columns, rows, err := queryDigits(ctx, call, e, precision)
		if err != nil {
			return sqltext.Expr{}, err
		} else if columns[0].quotient && len(rows) == 1 {
			return restoreQuotient(columns[0], rows[0][0], precision)
		}
	}
	table, err := inline.Select(ctx, call, e)
	if err != nil {
		return sqltext.Expr{}, err
	}
	if at := slices.IndexFunc(table.Columns, func(c inline.Column) bool { return c.Numbered() }); at >= 0 {
		return sqltext.Expr{}, fault.Refuse("use the ENUM or SET "+table.Columns[at].Name+" from a subquery in a write across shards", "CAST it AS CHAR in the subquery")
	}
	if !o.Is(open-1, "IN", "ALL", "ANY", "SOME") {
		return table.Expr(), nil
	}
	// Such a subquery may have no LIMIT, and the table has one.
	for i := range table.Columns {
		table.Columns[i].Name = fmt.Sprint("c", i)
	}
	return table.Expr().Wrap("(SELECT * FROM ", " AS resolved)"), nil
}

func integerList(rows [][]driver.Value) sqltext.Expr {
	list := make([]string, len(rows))
	for i, values := range rows {
		switch v := values[0].(type) {
		case nil:
			list[i] = "NULL"
		case []byte: // the digits of a large BIGINT UNSIGNED
			list[i] = string(v)
		default:
			list[i] = fmt.Sprint(v)
		}
	}
	slices.Sort(list)
	return sqltext.Expr{SQL: "(" + strings.Join(slices.Compact(list), ", ") + ")"}
}

// checkTarget returns MySQL's error for a subquery on a table that the
// statement writes to. MariaDB allows one.
func (o *resolving) checkTarget(subquery *sqltext.Statement) (err error) {
	sqltext.Walk(subquery.AST, func(node sqlparser.SQLNode) bool {
		item, ok := node.(*sqlparser.AliasedTableExpr)
		if !ok {
			return true
		}
		name, _ := item.Expr.(sqlparser.TableName)
		if listed := subquery.Listed(name); !o.written.settings.MariaDB && slices.ContainsFunc(o.written.tables, func(t *target) bool { return t.Name == listed }) {
			err = serverError(errTargetInSubquery, "HY000", "You can't specify target table '%s' for update in FROM clause", listed)
		}
		return false
	})
	return err
}

// latest makes a SELECT that feeds a write in the caller's transaction read the
// latest rows, as MySQL's does, and not those of the transaction's snapshot.
func latest(e sqltext.Expr, tree sqlparser.SQLNode) sqltext.Expr {
	if sel, ok := tree.(*sqlparser.Select); ok && sel.Lock == sqlparser.NoLock && !strings.HasPrefix(e.SQL, "(") {
		return e.Wrap("", " LOCK IN SHARE MODE")
	}
	return e
}
