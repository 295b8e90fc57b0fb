package dml

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// limitBound is where one server would stop in a query of one table with a LIMIT.
// Each shard runs to a LIMIT of its own, so together they evaluate more rows,
// whose warnings must not fail the write. It is sought only after a warning.
type limitBound struct {
	inputReader
	q     *sqltext.Select
	in    sqltext.Binding
	table *table
	// keys holds the primary keys of the rows that the query gives.
	keys []sqltext.Expr
	// search is the warning of finding them, if any.
	search error
	// bound holds for the rows that one server examines. It is empty if that is all.
	bound sqltext.Expr
}

// limitBound refuses a query of another form, in the name of its warning.
func (f inputReader) limitBound(ctx context.Context, q *sqltext.Select, args []driver.Value, warning error) (*limitBound, error) {
	s, err := scope.Analyze(f.call.Part(args).Definitions(ctx), q.Statement)
	if err != nil {
		return nil, err
	}
	aggregate, window := sqltext.Aggregates(q.Node.SelectExprs)
	if len(s.Top.Items) != 1 || s.Top.Items[0].Table == nil || len(s.Top.Items[0].Table.Def.Primary) == 0 ||
		q.Keyword > 0 || q.Node.Distinct || aggregate || window || !q.GroupBy.Empty() || !q.Having.Empty() {
		return nil, refuseBeyondLimit(warning)
	}
	c := &limitBound{inputReader: f, q: q, in: sqltext.Binding{Args: args}, table: newTable(s.Top.Items[0].Table, f.settings)}
	primary := c.table.primary
	terms, columns := c.ordering()
	plain := !slices.Contains(columns, nil)
	if !plain {
		columns = nil
	}
	columns = append(columns, primary...)
	var sql sqltext.Builder
	sql.Text("SELECT ", readings(columns)).Add(c.source(c.in)).Clause(" ORDER BY ", sqltext.Join(", ", terms...)).
		Clause(" LIMIT ", q.Render(q.Limit, c.in)).Text(" ", q.Text(q.Lock))
	found, err := f.query(ctx, sql.Expr())
	if err != nil {
		return nil, err
	}
	for _, values := range found.rows {
		key, err := tuple(primary, values[len(columns)-len(primary):])
		if err != nil {
			return nil, err
		}
		c.keys = append(c.keys, key)
	}
	_, count, err := f.call.Part(args).Limit(ctx, q.Node.Limit)
	if c.search = found.warning; err != nil || c.search == nil || !plain || uint64(len(c.keys)) < max(count, 1) {
		return c, err
	}
	if sorts, err := c.sorts(ctx, s); err != nil || sorts {
		return c, err
	}
	c.bound, err = c.upTo(columns, found.rows[len(found.rows)-1])
	return c, err
}

// source returns FROM and WHERE, with more conditions ahead of the query's own.
func (c *limitBound) source(in sqltext.Binding, conditions ...sqltext.Expr) sqltext.Expr {
	var sql sqltext.Builder
	conditions = append(conditions, enclosed(c.q.Render(c.q.Where, in)))
	return sql.Clause(" FROM ", c.q.Render(c.q.From, in)).Clause(" WHERE ", sqltext.Join(" AND ", conditions...)).Expr()
}

func enclosed(e sqltext.Expr) sqltext.Expr {
	if e.SQL == "" {
		return e
	}
	return e.Wrap("(", ")")
}

// ordering returns the terms of ORDER BY without the select list's names and
// positions, and the column of each, or nil where it is not one that an index
// could give in the order of <.
func (c *limitBound) ordering() (terms []sqltext.Expr, columns []*schema.Column) {
	q := c.q
	for i, order := range q.Node.OrderBy {
		node, span := order.Expr, q.Terms[i]
		for n, item := range q.Node.GetColumns() {
			name, _ := order.Expr.(*sqlparser.ColName)
			if item, ok := item.(*sqlparser.AliasedExpr); ok &&
				(q.Text(q.Terms[i]) == strconv.Itoa(n+1) || name != nil && name.Qualifier.IsEmpty() && name.Name.Equal(item.As)) {
				node, span = item.Expr, q.Items[n]
			}
		}
		var column *schema.Column
		if name, ok := node.(*sqlparser.ColName); ok {
			if column = c.table.Def.Column(name.Name.String()); column != nil && len(column.Members) > 0 {
				column = nil
			}
		}
		term := q.Render(span, c.in)
		if order.Direction == sqlparser.DescOrder {
			term = term.Wrap("", " DESC")
		}
		terms, columns = append(terms, term), append(columns, column)
	}
	return terms, columns
}

// sorts reports whether a server sorts the rows, for which it examines them all.
func (c *limitBound) sorts(ctx context.Context, s *scope.Scope) (bool, error) {
	if c.q.OrderBy.Empty() {
		return false, nil
	}
	part := c.call.Part(c.in.Args)
	route, err := s.Route(part.Args)
	if err != nil {
		return false, refuseBeyondLimit(c.search)
	}
	place := route.Places[0]
	plan, err := read(ctx, part, part.Target(place, c.q.Render(c.q.All(), part.Binding(place)).Wrap("EXPLAIN FORMAT=TRADITIONAL ", "")))
	if err != nil || len(plan) == 0 {
		return false, err
	}
	extra, _ := plan[0][len(plan[0])-1].([]byte)
	return bytes.Contains(extra, []byte("filesort")), nil
}

// upTo returns the condition that a row is one of the query's, or comes before
// the one with these values.
func (c *limitBound) upTo(columns []*schema.Column, values []driver.Value) (sqltext.Expr, error) {
	orders, bound := c.q.Node.OrderBy, "TRUE"
	for i, column := range slices.Backward(columns) {
		value, err := literal(column, values[i])
		if err != nil {
			return sqltext.Expr{}, err
		}
		name := sqltext.Quote(column.Name)
		before := name + " < " + value + " OR " + name + " IS NULL AND " + value + " IS NOT NULL"
		if len(orders) > 0 && orders[min(i, len(orders)-1)].Direction == sqlparser.DescOrder {
			before = name + " > " + value + " OR " + name + " IS NOT NULL AND " + value + " IS NULL"
		}
		bound = "(" + before + " OR " + name + " <=> " + value + " AND " + bound + ")"
	}
	// Under IF it is no range, so that the server keeps its plan.
	return among(c.table.primary, c.keys).Wrap("IF("+bound+" OR ", ", TRUE, FALSE)"), nil
}

// strictError evaluates the query on the rows that one server would, and returns its error.
func (c *limitBound) strictError(ctx context.Context) error {
	var queries []sqltext.Expr
	switch {
	case c.bound.SQL != "":
		queries = append(queries, c.source(c.in, c.bound).Wrap("SELECT COUNT(*)", ""))
	case c.search != nil:
		return c.search
	}
	for keys := range slices.Chunk(c.keys, listLength) {
		queries = append(queries, sqltext.Join("", c.q.Render(c.q.Columns, c.in), c.source(c.in, among(c.table.primary, keys))).Wrap("SELECT ", ""))
	}
	for _, e := range queries {
		found, err := c.query(ctx, e.Wrap("", noLimit+" "+c.q.Text(c.q.Lock)))
		if err := cmp.Or(err, found.warning); err != nil {
			return err
		}
	}
	return nil
}
