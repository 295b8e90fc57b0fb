package dml

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// resolving is an UPDATE or DELETE with subqueries that its shards cannot
// answer. It runs those that stand by themselves first, and then the statement
// with their rows in their place. If there are none, it does so with held tables.
type resolving struct {
	*change
	written *written
	// queries holds the parenthesis that opens each subquery.
	queries []int
	held    []heldTable
	// refusal stands if none of them can be resolved.
	refusal error
}

// resolveFirst returns the operator for a change that was refused as it is.
func (c *change) resolveFirst(s *scope.Scope, w *written, refusal error) (exec.Node, error) {
	o := &resolving{change: c, written: w, held: c.heldTables(s, w), refusal: refusal}
	for i := 0; i < len(c.Tokens) && !c.hasWith; i++ {
		if !c.opensQuery(i) {
			continue
		}
		// An earlier round's rows name no table.
		if c.readsAnyTable(c.Inside(i)) {
			o.queries = append(o.queries, i)
		}
		i = c.Tokens[i].Pair
	}
	if len(o.queries)+len(o.held) == 0 || !fault.IsRefusal(refusal) {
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

func (o *resolving) Steps(ctx context.Context, call *exec.Call) (steps []exec.Step, err error) {
	var queries []sqltext.Expr
	for _, open := range o.queries {
		e := o.Render(o.Inside(open), call.Logical())
		if _, err := materialize.Header(ctx, call, e); !errno.Is(err, errno.BadField) {
			queries = append(queries, e)
		}
	}
	if len(queries) == 0 {
		for _, t := range o.held {
			e, err := o.heldRows(ctx, call, t)
			if err != nil {
				return nil, err
			}
			queries = append(queries, e)
		}
	}
	if len(queries) == 0 {
		return nil, o.refusal
	}
	for _, e := range queries {
		part, err := call.Explain(ctx, e)
		if err != nil {
			return nil, err
		}
		steps = append(steps, part...)
	}
	return append(steps, exec.LocalStep(o.verb(), exec.FanOut, o.verb()+" with the rows of each subquery in its place")), nil
}

func (o *resolving) Run(ctx context.Context, call *exec.Call) (result exec.Result, err error) {
	callersTransaction := call.Session.InTransaction()
	work := func() error {
		call, err := o.checkGuards(ctx, call)
		if err != nil {
			return err
		}
		if o.uses.Clock != "" {
			defer call.Session.HoldClock()()
		}
		var failures deferred
		e, err := o.resolved(ctx, o.reader(unguarded(call), o.written.settings), callersTransaction, &failures)
		if err != nil {
			return err
		}
		input, err := call.Planner.Plan(e)
		operator := input.Node
		if err != nil {
			return err
		}
		part := call.Part(e.Args)
		part.Discard = o.Returning().Empty()
		result, err = operator.Run(ctx, part)
		return failures.behind(err)
	}
	err = call.Session.LockingReads(o.written.settings.Isolation, func() error { return call.Session.Atomically(ctx, work) })
	if err != nil {
		return exec.Result{}, err
	}
	call.Cost.Technique = exec.FanOut
	return result, nil
}

// resolved returns the statement with rows in place of what its shards cannot read.
func (o *resolving) resolved(ctx context.Context, f inputReader, locking bool, failures *deferred) (sqltext.Expr, error) {
	var sql sqltext.Builder
	call := f.call
	in, from := call.Logical(), 0
	replace := func(span sqltext.Span, rows sqltext.Expr) {
		sql.Add(o.Render(sqltext.Span{From: from, To: span.From}, in)).Add(rows.Wrap(" ", " "))
		from = span.To
	}
	for _, open := range o.queries {
		rows, err := o.resolve(ctx, f, open, locking)
		if errno.Is(err, errno.BadField) {
			continue // it is correlated
		} else if err != nil {
			return sqltext.Expr{}, err
		}
		replace(sqltext.Span{From: open, To: o.Next(open)}, failures.add(rows))
	}
	for i, none := 0, from == 0; none && i < len(o.held); i++ {
		table, err := o.holdTable(ctx, f, o.held[i], locking)
		if err != nil {
			return sqltext.Expr{}, err
		}
		replace(o.held[i].span, table.Expr().Wrap("", " AS "+sqltext.Quote(o.held[i].name)))
	}
	if from == 0 {
		return sqltext.Expr{}, o.refusal
	}
	return sql.Add(o.Render(sqltext.Span{From: from, To: len(o.Tokens)}, in)).Expr().Wrap(o.Lead(), ""), nil
}

// holdTable returns the rows of a held table. If its conditions give a warning, it
// leaves them to the write, which evaluates them on the rows that it joins.
func (o *resolving) holdTable(ctx context.Context, f inputReader, t heldTable, locking bool) (*value.Table, error) {
	e, err := o.heldRows(ctx, f.call, t)
	if err != nil {
		return nil, err
	}
	if locking {
		e = latest(f.call, e, f.settings)
	}
	f.strict = f.strict && len(t.conditions) > 0
	table, w, err := o.hold(ctx, f, e, t.span)
	if err != nil || w.warning == nil {
		return table, err
	}
	t.conditions = nil
	return o.holdTable(ctx, f, t, locking)
}

// hold returns the rows of a query, unless a table of them would mean something else in place of span.
func (o *resolving) hold(ctx context.Context, f inputReader, e sqltext.Expr, span sqltext.Span) (table *value.Table, w warned, err error) {
	w, err = f.watch(func(call *exec.Call) (err error) {
		table, err = materialize.Select(ctx, call, e)
		return err
	})
	if err == nil {
		err = o.checkHeld(ctx, f.call, table, span)
	}
	return table, w, err
}

func (o *resolving) checkHeld(ctx context.Context, call *exec.Call, table *value.Table, span sqltext.Span) error {
	table.MendNames()
	if err := o.checkDocuments(table, span); err != nil {
		return err
	}
	if err := value.CheckNesting(table.Marked, o.Text(sqltext.Span{To: span.From})+" "+o.Text(sqltext.Span{From: span.To, To: len(o.Tokens)})); err != nil {
		return err
	}
	if at := slices.IndexFunc(table.Columns, func(c value.Column) bool { return c.Numbered() || c.Class() == value.Bit }); at >= 0 {
		return fault.Refuse("use the ENUM, SET or BIT "+table.Columns[at].Name+" of another table in a write across shards", "CAST it in a subquery")
	}
	for i, c := range table.Columns {
		if !c.SortsApart() {
			continue
		}
		// The table shows a TIMESTAMP as a local time, and its rank is the instant.
		lost, err := query(ctx, call, table.Ranked().Wrap("SELECT 1 FROM ", " AS _held WHERE UNIX_TIMESTAMP("+sqltext.Quote(c.Name)+") <> "+value.RankName(i)+" LIMIT 1"))
		if err != nil {
			return err
		} else if len(lost) > 0 {
			return refuseRepeatedHour()
		}
	}
	return nil
}

// resolve returns what stands for a subquery, with its parentheses.
func (o *resolving) resolve(ctx context.Context, f inputReader, open int, locking bool) (standIn, error) {
	call := f.call
	e := o.Render(o.Inside(open), call.Logical())
	text := sqltext.Scan(e.SQL, call.Names)
	if err := text.Parse(); err != nil || text.Traits(text.All()).Random != "" {
		return standIn{}, o.refusal
	}
	header, err := materialize.Header(ctx, call, e)
	if err != nil {
		return standIn{}, err
	}
	derived := o.tables.From <= open && open < o.tables.To && o.Is(open-1, "JOIN", ",", "FROM", "UPDATE", "USING")
	if err := checkTarget(text, text.AST, o.written.settings, o.written.has); err != nil && !derived {
		return standIn{}, err
	}
	_, united := text.AST.(*sqlparser.Union)
	if united && !derived && text.Intersects(text.All()) {
		return standIn{}, o.refusal // as in a SELECT: one server's answer depends on its plan
	}
	exists := o.Is(open-1, "EXISTS")
	if o.Is(open-1, "IN", "ALL", "ANY", "SOME") && text.Find(text.All(), "LIMIT") < len(text.Tokens) {
		return standIn{}, errno.New(errno.NotSupportedYet, "This version of MySQL doesn't yet support 'LIMIT & IN/ALL/ANY/SOME subquery'")
	}
	if statement, ok := text.AST.(sqlparser.TableStatement); ok && statement.GetLimit() == nil {
		switch sel, ok := statement.(*sqlparser.Select); {
		case ok && sel.Lock != sqlparser.NoLock:
		case exists:
			e = e.Wrap("", " LIMIT 1")
		case o.written.settings.SelectLimit != exec.NoLimit:
			e = e.Wrap("", noLimit)
		}
	}
	if locking {
		e = latest(call, e, o.written.settings)
	}
	judged := func(rows sqltext.Expr, count int, w warned) (standIn, error) {
		err := f.strictError(ctx, e, count, w)
		if number := errno.Of(err); fault.IsRefusal(err) || number != 0 && number != errno.LockDeadlock && number != errno.LockWaitTimeout {
			return standIn{rows, err}, nil
		}
		return standIn{rows: rows}, err
	}
	// Plain numbers can be routed by, and let a shard use its index.
	if integers := len(header) == 1 && strings.HasSuffix(header[0].Type, "INT"); exists || integers && o.Is(open-1, "IN", "=") {
		found, err := f.query(ctx, e)
		switch rows := found.rows; {
		case err != nil:
			return standIn{}, err
		case len(rows) == 0 && found.warning == nil:
			return standIn{rows: sqltext.Expr{SQL: "(SELECT 0 FROM DUAL WHERE FALSE)"}}, nil
		case len(rows) == 0:
			return judged(sqltext.Expr{SQL: noRows}, 0, found.warned)
		case exists:
			return judged(sqltext.Expr{SQL: "(SELECT 0)"}, 1, found.warned)
		case found.warning == nil && (o.Is(open-1, "IN") || len(rows) == 1 && !o.Is(o.Next(open), "-")):
			return standIn{rows: integerList(rows)}, nil
		}
	}
	scalar := len(header) == 1 && !derived && !o.Is(open-1, "IN", "ALL", "ANY", "SOME")
	if precision := o.written.settings.DivPrecision; scalar && mayBeQuotient(header[0], precision) && divides(text, text.All()) {
		columns, found, err := f.queryDigits(ctx, e)
		switch {
		case err != nil:
			return standIn{}, err
		case len(columns[0].unsure) > 0:
			return standIn{}, refuseQuotient()
		case columns[0].quotient && len(found.rows) == 1:
			rows, err := restoreQuotient(columns[0], found.rows[0][0], precision)
			if err != nil {
				return standIn{}, err
			}
			return judged(rows, 1, found.warned)
		}
	}
	whole := e
	if text.Select() == nil {
		whole = asBlock(e, len(header), derived)
	}
	table, w, err := o.hold(ctx, f, whole, o.Inside(open))
	if err != nil {
		return standIn{}, err
	}
	for i := 0; !derived && i < len(table.Columns); i++ {
		table.Columns[i].Name = fmt.Sprint("c", i)
	}
	if !o.Is(open-1, "IN", "ALL", "ANY", "SOME") {
		return judged(table.Expr(), table.Len(), w)
	}
	// Such a subquery may have no LIMIT, and the table has one.
	return judged(table.Expr().Wrap("(SELECT * FROM ", " AS resolved)"), table.Len(), w)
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

// checkTarget returns MySQL's error if a subquery reads a table that the
// statement writes to, other than through a derived table. MariaDB allows it.
func checkTarget(s *sqltext.Statement, subquery sqlparser.SQLNode, settings *session.Settings, isTarget func(table string, aliased bool) bool) (err error) {
	sqltext.Walk(subquery, func(node sqlparser.SQLNode) bool {
		item, ok := node.(*sqlparser.AliasedTableExpr)
		if !ok {
			return true
		}
		name, _ := item.Expr.(sqlparser.TableName)
		if listed := s.Listed(name); !settings.MariaDB && isTarget(listed, item.As.NotEmpty()) {
			err = errno.New(errno.UpdateTableUsed, "You can't specify target table '%s' for update in FROM clause", listed)
		}
		return false
	})
	return err
}

func (w *written) has(table string, _ bool) bool {
	return slices.ContainsFunc(w.tables, func(t *target) bool { return t.Name == table })
}
