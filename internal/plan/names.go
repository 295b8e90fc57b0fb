package plan

import (
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// nameColumns gives an alias to each expression of a derived table that has none,
// if the statement groups or sorts by such a column of *. The name that a server
// makes up differs from server to server, and changes with every edit of the expression.
func (st statement) nameColumns() (aliases []edit) {
	if !needsNames(st.scope.Top) {
		return nil
	}
	for _, b := range st.scope.Blocks {
		if b.Use.Item == nil || b.Node == nil {
			continue
		}
		// A block in parentheses may have its ORDER BY outside them.
		unsorted := *b.Node
		unsorted.OrderBy = nil
		block := st.BlockSpan(b.Node)
		q := st.SelectIn(&unsorted, span(block.From, st.Tail(block).From))
		for i := 0; q != nil && i < len(q.Items); i++ {
			item, ok := b.Node.GetColumns()[i].(*sqlparser.AliasedExpr)
			if !ok || item.As.NotEmpty() || sqlparser.IsColName(item.Expr) {
				continue
			}
			at := q.Items[i]
			alias := sqltext.Insert(at.To, sqltext.Plain("AS "+sqltext.Quote(st.nameFor(at, item.Expr))))
			if !slices.ContainsFunc(aliases, func(e edit) bool { return e.Span == alias.Span }) {
				aliases = append(aliases, alias)
			}
		}
	}
	return aliases
}

func needsNames(top *scope.Block) bool {
	return hasUnnamed(top) && (!scope.KeepsRows(top.Node) || slices.ContainsFunc(top.Node.OrderBy, func(term *sqlparser.Order) bool {
		_, position := scope.Position(term.Expr)
		return position
	}))
}

// hasUnnamed reports whether a * of b stands for a column with no name.
func hasUnnamed(b *scope.Block) bool {
	return slices.ContainsFunc(b.Outputs(b.Node), func(output scope.Output) bool {
		column, ok := output.Expr.(*sqlparser.ColName)
		return ok && column.Name.IsEmpty()
	})
}

// nameFor returns the server's name for an expression if the statement uses it,
// and else one that nothing else has.
func (st statement) nameFor(at sqltext.Span, e sqlparser.Expr) string {
	name := st.Text(at)
	if literal, ok := e.(*sqlparser.Literal); ok && literal.Type == sqlparser.StrVal {
		name = literal.Val
	}
	if name != "" && st.Mentions(name, span(0, at.From), span(at.To, len(st.Tokens))) {
		return name
	}
	return "_column" + strconv.Itoa(at.From)
}
