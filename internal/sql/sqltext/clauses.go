package sqltext

import (
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

// Clauses locates the clauses of one SELECT, UPDATE or DELETE. Each span
// leaves out the clause's keywords, and is empty when the clause is absent.
type Clauses struct {
	// Head is all that comes before the first clause below.
	Head                                          Span
	From, Where, GroupBy, Having, Window, OrderBy Span
	Limit                                         Span
	// Lock is FOR UPDATE and its like, with the keywords.
	Lock Span
}

// Clauses locates the clauses that stand in span outside parentheses. Span
// must hold one query block, not a UNION.
func (s *Statement) Clauses(span Span) Clauses {
	c := Clauses{Head: span}
	current := &c.Head
	for i := span.From; i < span.To && current != &c.Lock; i = s.Next(i) {
		var next *Span
		keywords := 1
		switch {
		case s.Tokens[i].Kind != Word, s.Is(i-1, "FOR"): // USE INDEX FOR ORDER BY
		case s.Is(i, "FROM") && current == &c.Head && !s.Is(i+1, "FIRST", "LAST"):
			next = &c.From
		case s.Is(i, "WHERE"):
			next = &c.Where
		case s.Is(i, "GROUP") && s.Is(i+1, "BY"):
			next, keywords = &c.GroupBy, 2
		case s.Is(i, "HAVING"):
			next = &c.Having
		case s.Is(i, "WINDOW") && s.Is(i+2, "AS"):
			next = &c.Window
		case s.Is(i, "ORDER") && s.Is(i+1, "BY"):
			next, keywords = &c.OrderBy, 2
		case s.Is(i, "LIMIT"):
			next = &c.Limit
		case s.LockAt(i):
			next, keywords = &c.Lock, 0
		}
		if next != nil {
			current.To = i
			*next, current = Span{i + keywords, span.To}, next
		}
	}
	return c
}

// Select is a statement that is one SELECT block, with its parts located.
type Select struct {
	*Statement
	Clauses
	Node *sqlparser.Select
	// Keyword is the index of the token SELECT. A WITH clause comes before it.
	Keyword int
	// Columns is the select list, and Items its expressions without aliases,
	// one for each of Node's.
	Columns Span
	Items   []Span
	// Terms holds the expressions of ORDER BY without their directions, one for
	// each of Node's.
	Terms []Span
}

// Select returns the statement's parts, or nil when it is not one SELECT block
// that stands outside parentheses.
func (s *Statement) Select() *Select {
	node, ok := s.AST.(*sqlparser.Select)
	if !ok {
		return nil
	}
	return s.SelectIn(node, s.All())
}

var selectModifiers = []string{
	"ALL", "DISTINCT", "DISTINCTROW", "HIGH_PRIORITY", "STRAIGHT_JOIN", "SQL_SMALL_RESULT", "SQL_BIG_RESULT",
	"SQL_BUFFER_RESULT", "SQL_CACHE", "SQL_NO_CACHE", "SQL_CALC_FOUND_ROWS",
}

// SelectIn returns the parts of the block that node has in span, or nil if the
// tree and the tokens do not agree on them.
func (s *Statement) SelectIn(node *sqlparser.Select, span Span) *Select {
	q := &Select{Statement: s, Node: node, Keyword: s.Find(span, "SELECT")}
	if q.Keyword == span.To {
		return nil
	}
	q.Clauses = s.Clauses(span)
	q.Columns = Span{s.Skip(q.Keyword+1, selectModifiers...), q.Head.To}
	q.Items, q.Terms = s.Split(q.Columns, ","), s.Split(q.OrderBy, ",")
	if len(q.Items) != node.GetColumnCount() || len(q.Terms) != len(node.OrderBy) {
		return nil
	}
	for i, column := range node.GetColumns() {
		if item, ok := column.(*sqlparser.AliasedExpr); ok && item.As.NotEmpty() {
			q.Items[i].To--
			if s.Is(q.Items[i].To-1, "AS") {
				q.Items[i].To--
			}
		}
	}
	for i := range q.Terms {
		if s.Is(q.Terms[i].To-1, "ASC", "DESC") {
			q.Terms[i].To--
		}
	}
	return q
}

// firstSelect returns the block whose columns name those of the result.
func (s *Statement) firstSelect() *Select {
	tree, span := s.AST, s.All()
	for {
		switch node := tree.(type) {
		case *sqlparser.Union:
			tree = node.Left
			continue
		case *sqlparser.Select:
			for s.Is(span.From, "(") {
				span = s.Inside(span.From)
			}
			span.To = s.FindSetOperator(span)
			return s.SelectIn(node, span)
		}
		return nil
	}
}

// Aggregates reports whether node calls an aggregate function, and whether a
// window function, outside its subqueries.
func Aggregates(node sqlparser.SQLNode) (aggregate, window bool) {
	Walk(node, func(n sqlparser.SQLNode) bool {
		if f, ok := n.(sqlparser.WindowFunc); ok && f.GetOverClause() != nil {
			window = true
			return true
		}
		switch n := n.(type) {
		case *sqlparser.Subquery, *sqlparser.DerivedTable, *sqlparser.With:
			return false
		case *sqlparser.OverClause:
			window = true
		case *sqlparser.AnyValue:
		case sqlparser.AggrFunc:
			aggregate = true
		case *sqlparser.FuncExpr:
			aggregate = aggregate || strings.EqualFold(n.Name.String(), "ST_Collect")
		}
		return true
	})
	return aggregate, window
}

// Handle is a Select with no exported field. A public type that is defined as
// a Handle converts to and from it, and shows nothing of the parser.
type Handle struct{ parts *Select }

// Handle returns q as a Handle.
func (q *Select) Handle() *Handle { return &Handle{q} }

// Select returns what h stands for.
func (h *Handle) Select() *Select { return h.parts }
