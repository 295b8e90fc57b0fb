// Package materialize runs a query ahead of the statement that reads its rows.
package materialize

import (
	"context"
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// Select runs one SELECT block on logical tables as a part of call, and returns
// its rows as a table.
func Select(ctx context.Context, call *exec.Call, query sqltext.Expr) (*value.Table, error) {
	text := sqltext.Scan(query.SQL, call.Names)
	if err := text.Parse(); err != nil {
		return nil, err
	}
	s := &selection{call: call.Part(query.Args), q: text.Select()}
	if s.q == nil {
		return nil, fault.Refuse("read a UNION or a query in parentheses as a table across shards", "write it as a derived table")
	}
	if err := s.describe(ctx); err != nil {
		return nil, err
	}
	wired, err := s.wire()
	if err != nil {
		return nil, err
	}
	s.call.Binary = true // the text protocol rounds floats
	result, err := s.call.Run(ctx, wired)
	if err != nil {
		return nil, err
	}
	picked := make([]driver.Value, len(s.picks))
	return s.table, exec.Each(result.Rows, func(row []driver.Value) error {
		for i, pick := range s.picks {
			picked[i] = row[pick]
		}
		return s.table.Add(picked)
	})
}

// selection is the state of one Select.
type selection struct {
	call     *exec.Call
	q        *sqltext.Select
	settings *session.Settings
	scope    *scope.Scope
	// outputs is nil when a * stands for columns that are not known.
	outputs []scope.Output
	table   *value.Table
	// picks gives the place, in a row of the query, of each value of the table.
	picks []int
}

func (s *selection) describe(ctx context.Context) (err error) {
	if s.settings, _, err = s.call.Settings(ctx); err != nil {
		return err
	}
	address, in, err := somewhere(s.call, s.q.Statement, s.call.Args)
	if err != nil {
		return err
	}
	empty := WithoutRows(s.q.Statement, in)
	header, err := HeaderOf(ctx, s.call, address(empty))
	if err != nil {
		return err
	}
	types, err := s.call.Describe(ctx, address, empty, len(header))
	if err != nil {
		return err
	}
	if s.scope, err = scope.Analyze(s.call.Definitions(ctx), s.q.Statement); err != nil {
		return err
	}
	if s.outputs = s.scope.Top.Outputs(s.q.Node); len(s.outputs) != len(header) {
		s.outputs = nil
	}
	s.table = value.NewTable(s.settings, s.call.Options.MemoryLimit, nil)
	for i, t := range types {
		name := header[i].Name
		if s.call.Layout.Sources[0].Config.ColumnsWithAlias && (i >= len(s.q.Items) || name != s.q.Text(s.q.Items[i])) {
			name = name[strings.IndexByte(name, '.')+1:]
		}
		if header[i].Type == "BIT" {
			t.Name = "bit" // MariaDB's derived table made it a number
		}
		if s.outputs != nil {
			t.Refine(s.definition(s.outputs[i].Expr).ValueType())
		}
		if t.Padded {
			return fault.Refuse("carry the ZEROFILL column "+name+" from one shard to another", "add 0 to it, or CAST it AS CHAR")
		}
		if err := t.Check(name); err != nil {
			return err
		}
		if s.settings.MariaDB && t.MayBeMarked(s.source(i)) {
			s.table.Marked = name
		}
		s.table.Columns = append(s.table.Columns, value.Column{Name: name, Type: t})
	}
	return nil
}

// source returns the text that column i is made by, or more.
func (s *selection) source(i int) string {
	if s.outputs != nil && s.definition(s.outputs[i].Expr) != nil {
		return ""
	}
	return s.q.SQL
}

// definition returns that of e, if it is a column of a listed table, or its MIN or MAX.
func (s *selection) definition(e sqlparser.Expr) *schema.Column {
	switch e := e.(type) {
	case *sqlparser.Min:
		return s.definition(e.Arg)
	case *sqlparser.Max:
		return s.definition(e.Arg)
	case *sqlparser.ColName:
		if item := s.scope.Top.Resolve(e); item != nil && item.Table != nil {
			return item.Table.Def.Column(e.Name.String())
		}
	}
	return nil
}

// wire returns the query with one more column for each value that would not
// arrive whole, and sets picks.
func (s *selection) wire() (sqltext.Expr, error) {
	q, in, t := s.q, s.call.Logical(), s.table
	if !slices.ContainsFunc(t.Columns, func(c value.Column) bool { return !c.Direct(s.settings) || c.SortsApart() }) {
		for i := range t.Columns {
			s.picks = append(s.picks, i)
		}
		return q.Whole(in), nil
	}
	exprs, aggregated, err := s.expressions()
	if err != nil {
		return sqltext.Expr{}, err
	}
	// The bytes of text would tell apart rows that DISTINCT calls equal.
	regroup := q.Node.Distinct && slices.ContainsFunc(t.Columns, func(c value.Column) bool {
		return c.Class() == value.JSON || c.Class() == value.Text && !c.Direct(s.settings)
	})
	if regroup && (q.Node.GroupBy != nil || q.Node.Having != nil || slices.Contains(aggregated, true)) {
		return sqltext.Expr{}, fault.Refuse("read DISTINCT groups as a table across shards, when their text is not in the connection's character set",
			"leave out DISTINCT, or CONVERT the text")
	}
	var extra sqltext.Builder
	width := len(t.Columns)
	add := func(i int, e sqltext.Expr) int {
		if (regroup || q.Node.GroupBy != nil) && (!s.settings.MariaDB || !aggregated[i]) {
			e = value.AnyOf(s.settings, e)
		}
		extra.Text(", ").Add(e).Text(" AS _wire", strconv.Itoa(width))
		width++
		return width - 1
	}
	s.picks = make([]int, len(t.Columns))
	for i, c := range t.Columns {
		if s.picks[i] = i; !c.Direct(s.settings) {
			wired := c.Wire(exprs[i])
			if c.Class() == value.JSON && s.call.Feed != nil { // a read shows no difference, but a write stores one
				lossy := value.HoldsDecimal(exprs[i])
				if aggregated[i] {
					lossy = value.ChangesSize(exprs[i])
				}
				wired = sqltext.Join(", X'', ", lossy, wired).Wrap("IF(", ")")
			}
			s.picks[i] = add(i, wired)
		}
		if c.SortsApart() {
			s.picks = append(s.picks, add(i, c.RankWire(exprs[i])))
			t.Ranks = append(t.Ranks, value.Column{Name: value.RankName(i), Type: value.Type{Name: "decimal", Precision: 26, Scale: 6}})
		}
	}
	var b sqltext.Builder
	if !regroup {
		return b.Add(q.Render(q.Head, in)).Add(extra.Expr()).Text(" ").Add(q.Render(sqltext.Span{From: q.Head.To, To: len(q.Tokens)}, in)).Expr(), nil
	}
	end := max(q.Head.To, q.From.To, q.Where.To)
	b.Add(q.Render(sqltext.Span{To: q.Keyword + 1}, in)).Text(" ").Add(q.Render(q.Columns, in)).Add(extra.Expr()).
		Text(" ").Add(q.Render(sqltext.Span{From: q.Head.To, To: end}, in)).Text(" GROUP BY 1")
	for i := 2; i <= len(t.Columns); i++ {
		b.Text(", ", strconv.Itoa(i))
	}
	return b.Text(" ").Add(q.Render(sqltext.Span{From: end, To: len(q.Tokens)}, in)).Expr(), nil
}

// expressions returns the expression of each column, and whether it holds an aggregate.
func (s *selection) expressions() (exprs []sqltext.Expr, aggregated []bool, err error) {
	q, columns, outputs := s.q, s.table.Columns, s.outputs
	stars := 0
	for _, item := range q.Node.GetColumns() {
		if _, star := item.(*sqlparser.StarExpr); star {
			stars++
		}
	}
	if stars > 1 && outputs == nil {
		return nil, nil, fault.Refuse("read a query with several * as a table across shards", "name its columns")
	}
	for i, item := range q.Node.GetColumns() {
		star, isStar := item.(*sqlparser.StarExpr)
		if !isStar {
			aggregate, window := sqltext.Aggregates(item)
			exprs, aggregated = append(exprs, q.Render(q.Items[i], s.call.Logical())), append(aggregated, aggregate || window)
			continue
		}
		for n := 0; stars == 1 && n <= len(columns)-len(q.Items) || stars > 1 && len(exprs) < len(outputs) && outputs[len(exprs)].Item == i; n++ {
			name, table := sqltext.Quote(columns[len(exprs)].Name), star.TableName.Name
			if outputs != nil {
				if column, ok := outputs[len(exprs)].Expr.(*sqlparser.ColName); ok {
					table = column.Qualifier.Name
				}
			}
			if table.NotEmpty() {
				name = sqltext.Quote(table.String()) + "." + name
			}
			exprs, aggregated = append(exprs, sqltext.Expr{SQL: name}), append(aggregated, false)
		}
	}
	return exprs, aggregated, nil
}
