package plan

import (
	"context"
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// naming gives an alias to each expression of a derived table that has none.
// The name that a server makes up for it differs from server to server, and
// changes with every edit of the expression.
type naming struct {
	statement
	aliases []edit
}

// NameColumns returns the operator for a statement that groups or sorts by a
// column of * that has no name, or else nil.
func NameColumns(text *sqltext.Statement, s *scope.Scope) exec.Node {
	if s.NotLocal != nil || text.Select() == nil || !needsNames(s.Top) {
		return nil
	}
	return planNaming(statement{text, s})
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

func planNaming(st statement) exec.Node {
	n := naming{statement: st}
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
			alias := edit{span(at.To, at.To), plain("AS " + sqltext.Quote(st.nameFor(at, item.Expr)))}
			if !slices.ContainsFunc(n.aliases, func(e edit) bool { return e.Span == alias.Span }) {
				n.aliases = append(n.aliases, alias)
			}
		}
	}
	if len(n.aliases) == 0 {
		return nil
	}
	return composed{st, n}
}

// nameFor returns the server's name for an expression if the statement uses it,
// and else one that nothing else has.
func (st statement) nameFor(at sqltext.Span, e sqlparser.Expr) string {
	name := st.Text(at)
	if literal, ok := e.(*sqlparser.Literal); ok && literal.Type == sqlparser.StrVal {
		name = literal.Val
	}
	if name != "" && st.mentions(name, span(0, at.From), span(at.To, len(st.Tokens))) {
		return name
	}
	return "_column" + strconv.Itoa(at.From)
}

func (n naming) rewrite(_ context.Context, call *exec.Call, _ exec.Header) (sqltext.Expr, error) {
	return n.edited(call, n.aliases...), nil
}

func (n naming) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	return call.Explain(ctx, n.edited(call, n.aliases...))
}
