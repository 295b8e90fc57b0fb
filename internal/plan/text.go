package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// edit replaces the tokens of a span. With an empty span it inserts.
type edit struct {
	sqltext.Span
	by sqltext.Expr
}

func span(from, to int) sqltext.Span { return sqltext.Span{From: from, To: to} }

func plain(sql string) sqltext.Expr { return sqltext.Expr{SQL: sql} }

// spliced returns the text of whole with edits made. They must not overlap;
// insertions at one token keep their order.
func spliced(call *exec.Call, text *sqltext.Statement, whole sqltext.Span, edits ...edit) sqltext.Expr {
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b edit) int { return a.From - b.From })
	var pieces []sqltext.Expr
	for _, e := range edits {
		pieces = append(pieces, text.Render(span(whole.From, e.From), call.Logical()), e.by)
		whole.From = e.To
	}
	return sqltext.Join(" ", append(pieces, text.Render(whole, call.Logical()))...)
}

// edited returns the statement with edits made.
func (st statement) edited(call *exec.Call, edits ...edit) sqltext.Expr {
	return spliced(call, st.Statement, st.All(), edits...).Wrap(st.Lead(), st.Gap(len(st.Tokens)-1))
}

// restrict returns the edits that add a condition to the WHERE of a block.
func restrict(c sqltext.Clauses, condition sqltext.Expr) []edit {
	if c.Where.Empty() {
		return []edit{{span(c.From.To, c.From.To), condition.Wrap("WHERE ", "")}}
	}
	return []edit{{span(c.Where.From, c.Where.From), plain("(")}, {span(c.Where.To, c.Where.To), condition.Wrap(") AND ", "")}}
}

// list returns a placeholder for each value, with commas between.
func list(values []driver.Value) sqltext.Expr {
	return sqltext.Expr{SQL: strings.TrimPrefix(strings.Repeat(", ?", len(values)), ", "), Args: values}
}

func qualified(column *sqlparser.ColName) string {
	return sqltext.Quote(column.Qualifier.Name.String()) + "." + sqltext.Quote(column.Name.String())
}

// mentions reports whether a name stands in the spans as an identifier.
func (st statement) mentions(name string, spans ...sqltext.Span) bool {
	return slices.ContainsFunc(spans, func(in sqltext.Span) bool {
		for i := in.From; i < in.To; i++ {
			if strings.EqualFold(st.Name(i), name) {
				return true
			}
		}
		return false
	})
}

// withEnd returns the end of the WITH clause at token i, and its definitions.
// Where there is none it returns i.
func (st statement) withEnd(i int) (end int, definitions []sqltext.Span) {
	if !st.Is(i, "WITH") {
		return i, nil
	}
	if st.Is(i+1, "RECURSIVE") {
		i++
	}
	for len(definitions) == 0 || st.Is(i, ",") {
		as := st.Find(span(i, len(st.Tokens)), "AS")
		definitions = append(definitions, span(i+1, st.Next(as+1)))
		i = st.Next(as + 1)
	}
	return i, definitions
}

// with returns the WITH clause that the text of part needs to run by itself.
func (st statement) with(call *exec.Call, part sqltext.Span) (sqltext.Expr, error) {
	needing, keyword := []sqltext.Span{part}, "WITH "
	var needed []sqltext.Expr
	var names []string
	for level := st.Enclosing(part.From); ; level = st.Enclosing(level.From - 1) {
		_, definitions := st.withEnd(level.From)
		for _, d := range slices.Backward(definitions) {
			name := strings.ToLower(st.Name(d.From))
			if d.To > part.From || !st.mentions(name, needing...) {
				continue
			}
			if slices.Contains(names, name) {
				return sqltext.Expr{}, fault.Refuse("use two WITH queries named "+name+" across shards", "rename one")
			}
			if st.Is(level.From+1, "RECURSIVE") {
				keyword = "WITH RECURSIVE "
			}
			needing, names, needed = append(needing, d), append(names, name), append(needed, st.Render(d, call.Logical()))
		}
		if level.From == 0 {
			break
		}
	}
	if len(needed) == 0 {
		return sqltext.Expr{}, nil
	}
	slices.Reverse(needed)
	return sqltext.Join(", ", needed...).Wrap(keyword, ""), nil
}

// conjuncts cuts a condition at its outermost ANDs. It returns nothing where
// the tokens alone do not tell which those are.
func (st statement) conjuncts(where sqltext.Span) []sqltext.Span {
	if st.Find(where, "OR", "XOR", "|", "CASE") < where.To {
		return nil
	}
	var conjuncts []sqltext.Span
	for pieces := st.Split(where, "AND"); len(pieces) > 0; pieces = pieces[1:] {
		piece := pieces[0]
		if st.Find(piece, "BETWEEN") < piece.To && len(pieces) > 1 {
			pieces = pieces[1:]
			piece.To = pieces[0].To
		}
		inner := []sqltext.Span{piece}
		if st.Is(piece.From, "(") && st.Next(piece.From) == piece.To && !st.Is(piece.From+1, "SELECT", "WITH", "(") {
			if parts := st.conjuncts(st.Inside(piece.From)); parts != nil {
				inner = parts
			}
		}
		conjuncts = append(conjuncts, inner...)
	}
	return conjuncts
}

// conditionsOn returns those of a block's ANDed conditions that depend on
// nothing but the columns of items.
func (st statement) conditionsOn(call *exec.Call, b *scope.Block, items ...*scope.Item) sqltext.Expr {
	var conditions []sqltext.Expr
	for _, piece := range st.conjuncts(st.Clauses(st.BlockSpan(b.Node)).Where) {
		e, err := st.ParseExpr(piece)
		if err != nil {
			return sqltext.Expr{}
		}
		own := st.Traits(piece).Stable()
		sqltext.Walk(e, func(node sqlparser.SQLNode) bool {
			switch node := node.(type) {
			case *sqlparser.Subquery:
				own = false
			case *sqlparser.ColName:
				own = own && slices.Contains(items, b.Resolve(node))
			}
			return own
		})
		if own {
			conditions = append(conditions, st.Render(piece, call.Logical()))
		}
	}
	return sqltext.Join(" AND ", conditions...)
}

var joinWords = []string{"JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "NATURAL", "LEFT", "RIGHT"}

// joinAt reports whether token i is a comma between tables, or a word of a join.
func (st statement) joinAt(i int) bool {
	return st.Is(i, ",") || st.Is(i, joinWords...) && !st.Is(i-1, "FOR") && (!st.Is(i, "LEFT", "RIGHT") || !st.Is(i+1, "("))
}

// tables returns the tokens of each table in a FROM clause, with its alias and
// its hints, in the order of a block's items.
func (st statement) tables(from sqltext.Span) []sqltext.Span {
	var tables []sqltext.Span
	for i := from.From; i < from.To; {
		end := i
		for end < from.To && !st.joinAt(end) && !st.Is(end, "ON", "USING") {
			end = st.Next(end)
		}
		if st.Is(i, "(") && st.Next(i) == end { // a derived table would have an alias
			tables = append(tables, st.tables(st.Inside(i))...)
		} else {
			tables = append(tables, span(i, end))
		}
		for i = end; i < from.To && !st.joinAt(i); {
			i = st.Next(i)
		}
		for i < from.To && (st.joinAt(i) || st.Is(i, "OUTER")) {
			i++
		}
	}
	return tables
}
