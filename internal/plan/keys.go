package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// maxListed is the most values that are written out as a list. A list tells the
// router which shards are needed, and a server which rows.
const maxListed = 1000

func (st statement) listable(table *value.Table, column int) ([]driver.Value, bool) {
	if table.Len() == 0 || table.Len() > maxListed || st.Params > sqltext.MaxParams/2 {
		return nil, false
	}
	return table.Integers(column)
}

// asValues returns the values that can stand for the subquery in
// column IN (subquery) or column = (subquery), where both are integers.
func (s substitution) asValues(p part, table *value.Table) ([]driver.Value, bool) {
	use := p.uses[0].Use
	if !use.Partner.Integer() || use.Comparison.Modifier != sqlparser.Missing || len(table.Columns) != 1 ||
		s.Enclosing(p.span.From) != p.span || s.Is(p.span.From-2, "(") || use.Kind == scope.AsValue && table.Len() != 1 {
		return nil, false
	}
	return s.listable(table, 0)
}

// joinHints is what the rows of derived tables say of the tables that are
// joined to them, as in a deferred join.
type joinHints struct {
	conditions []sqltext.Expr
	// order keeps the order of a derived table's page, as a server's join does.
	order sqltext.Expr
}

func (h *joinHints) add(top *scope.Block, derived *scope.Item, table *value.Table, ordered bool) {
	top.Equated(derived, func(column, other *sqlparser.ColName) {
		at := slices.IndexFunc(derived.Columns(), func(name string) bool { return strings.EqualFold(name, column.Name.String()) })
		item, def := top.Column(other)
		if at < 0 || !def.Integer() || table.Len() == 0 || table.Len() > maxListed {
			return
		}
		if values, ok := table.Integers(at); ok {
			name := sqltext.Quote(item.Name) + "." + sqltext.Quote(def.Name)
			h.conditions = append(h.conditions, list(values).Wrap(name+" IN (", ")"))
			if ordered {
				h.order = list(values).Wrap("ORDER BY FIELD("+name+", ", ")")
			}
		}
	})
}

func (h *joinHints) edits(st statement) []edit {
	if len(h.conditions) == 0 || st.Params > sqltext.MaxParams/2 {
		return nil
	}
	q := st.Select()
	edits := restrict(q.Clauses, sqltext.Join(" AND ", h.conditions...))
	if end := max(q.From.To, q.Where.To); q.OrderBy.Empty() && q.Window.Empty() && scope.KeepsRows(q.Node) {
		edits = append(edits, edit{span(end, end), h.order})
	}
	return edits
}
