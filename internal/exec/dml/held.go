package dml

import (
	"context"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// heldTable is a table that a change joins, or reads in a correlated subquery,
// and that does not lie beside the rows that it writes. The driver selects its
// rows, and the statement gets them as a derived table.
type heldTable struct {
	// span is its name and alias.
	span sqltext.Span
	name string
	// conditions are those of its block's WHERE that need no other table.
	conditions []sqltext.Span
}

// heldTables returns, in the order of the text, the unlisted tables that a
// change to listed ones reads, and the sharded tables that a change to others
// reads. It returns none unless it can replace them all.
func (c *change) heldTables(s *scope.Scope, w *written) (held []heldTable) {
	if c.hasWith || w.unknown || w.unlisted && len(w.tables) > 0 {
		return nil
	}
	sharded := slices.ContainsFunc(w.tables, func(t *target) bool { return t.Sharded() })
	for _, b := range s.Blocks {
		from, where := c.tables, c.clauses.Where
		if b.Node != nil {
			clauses := c.Clauses(c.BlockSpan(b.Node))
			from, where = clauses.From, clauses.Where
		}
		for _, it := range b.Items {
			if apart := it.Unlisted && !w.unlisted || it.Table != nil && it.Sharded() && !sharded; !apart {
				continue
			}
			span := c.tableIn(from, it.Name)
			if span.Empty() || c.Find(from, "NATURAL") < from.To || b.Node != nil && usesAllColumns(b) {
				return nil
			}
			held = append(held, heldTable{span, it.Name, c.conditionsOn(b, it, where)})
		}
	}
	slices.SortFunc(held, func(a, b heldTable) int { return a.span.From - b.span.From })
	return held
}

func usesAllColumns(b *scope.Block) bool {
	return b.Use.Kind != scope.AsTest && slices.ContainsFunc(b.Node.GetColumns(), func(column sqlparser.SelectExpr) bool {
		_, star := column.(*sqlparser.StarExpr)
		return star
	})
}

// tableIn finds a table that stands outside parentheses and has no index hints.
func (c *change) tableIn(from sqltext.Span, alias string) sqltext.Span {
	for start := from.From; start < from.To; start = c.Next(start) {
		if start > from.From && !c.Is(start-1, "JOIN", "STRAIGHT_JOIN", ",", "USING") || c.Name(start) == "" {
			continue
		}
		end := c.Find(sqltext.Span{From: start, To: from.To}, ",", "JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "ON", "USING")
		if c.Name(end-1) == alias {
			return sqltext.Span{From: start, To: end}
		}
	}
	return sqltext.Span{}
}

func (c *change) conditionsOn(b *scope.Block, it *scope.Item, where sqltext.Span) []sqltext.Span {
	if it.Optional || c.Find(where, "OR", "XOR", "|", "CASE", "BETWEEN") < where.To {
		return nil
	}
	return slices.DeleteFunc(c.Split(where, "AND"), func(condition sqltext.Span) bool {
		node, err := c.ParseExpr(condition)
		if err != nil {
			return true
		}
		own := c.Traits(condition).Stable() && !hasSubquery(node) && sqltext.UnknownFunction(node) == ""
		sqltext.Walk(node, func(n sqlparser.SQLNode) bool {
			if column, ok := n.(*sqlparser.ColName); ok {
				own = own && b.Resolve(column) == it
			}
			return own
		})
		return !own
	})
}

// heldRows returns the query for the columns of the table that the statement names.
func (c *change) heldRows(ctx context.Context, call *exec.Call, t heldTable) (sqltext.Expr, error) {
	table := c.Render(t.span, call.Logical())
	header, err := materialize.Header(ctx, call, table.Wrap("SELECT * FROM ", ""))
	if err != nil {
		return sqltext.Expr{}, err
	}
	var words []string
	for i := range c.Tokens {
		words = append(words, c.Name(i))
	}
	list := "1 AS _held"
	for _, name := range header.Names() {
		if call.Layout.Sources[0].Config.ColumnsWithAlias {
			name = name[min(len(name), len(t.name)+1):]
		}
		if containsName(words, name) {
			list += ", " + sqltext.Quote(name)
		}
	}
	var sql sqltext.Builder
	sql.Text("SELECT ", list, " FROM ").Add(table).Text(" WHERE TRUE")
	for _, condition := range t.conditions {
		sql.Clause(" AND ", c.Render(condition, call.Logical()))
	}
	return sql.Text(noLimit).Expr(), nil
}
