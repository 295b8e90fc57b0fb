package scan

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Counted is the rows that a page's position or a total is a count of.
type Counted struct {
	Select *sqltext.Select
	Scope  *scope.Scope
	// Columns are all that their filter and order read, unless Obstacle says why no journal could stand in for the table.
	Columns  []string
	Obstacle string
}

// CountedBy returns the rows of a call's SELECT, in no order.
func CountedBy(call *exec.Call, q *sqltext.Select, s *scope.Scope) Counted {
	c := Counted{Select: q, Scope: s}
	if !oneTable(q, s) || !s.Tables[0].Sharded() {
		c.Obstacle = "the query reads more than one table"
		return c
	}
	def := s.Tables[0].Def
	var culprit sqlparser.Expr
	if where := q.Node.Where; where != nil {
		for _, name := range sqltext.All[*sqlparser.ColName](where) {
			if column := def.Column(name.Name.String()); column != nil {
				c.add(column.Name)
			}
		}
		culprit = (&plainFilter{def: def, args: call.Args, loc: call.Layout.Sources[0].Config.Loc}).culprit(where.Expr)
	}
	switch {
	case slices.Contains([]string{"ucs2", "utf16", "utf16le", "utf32"}, s.Settings.ConnectionCharset):
		c.Obstacle = "character_set_connection does not write digits as ASCII does"
	case !q.Lock.Empty():
		c.Obstacle = "the query locks rows"
	case q.Has(q.From, "PARTITION") || strings.Contains(strings.ToUpper(q.SQL), "SET_VAR"):
		c.Obstacle = "the query names a partition, or sets a variable"
	case !q.Traits(q.Where).Stable():
		c.Obstacle = "the filter depends on the clock, on chance or on a variable: pass its value as an argument"
	case culprit != nil:
		c.Obstacle = sqlparser.String(culprit) + " does not compare a column with values that it could hold"
	case !s.Settings.FixedZone() && slices.ContainsFunc(c.Columns, func(name string) bool { return def.Column(name).Type == "timestamp" }):
		// In the hour that repeats, an index compares instants, and a row's own test local times.
		c.Obstacle = "the filter has a TIMESTAMP, and the session's time_zone may have daylight saving: set it to an offset"
	}
	return c
}

func (c *Counted) add(column string) {
	if !sqltext.ContainsName(c.Columns, column) {
		c.Columns = append(c.Columns, column)
	}
}

// Counted returns the scan's rows, in their order.
func (s *Scan) Counted() Counted {
	q, c := s.Query, CountedBy(s.Call, s.Select, s.Scope)
	switch {
	case c.Obstacle != "":
	case q.Grouped:
		c.Obstacle = "the query groups its rows"
	case slices.ContainsFunc(q.terms, func(t term) bool { return t.item == nil }):
		c.Obstacle = "the order has an expression"
	case !q.Indexed:
		c.Obstacle = "no index gives the order"
	}
	for _, t := range q.terms {
		c.add(t.column)
	}
	return c
}

// Unjournaled returns those of the columns that the table's journal does not declare.
func (c *Counted) Unjournaled() []string {
	table := c.Scope.Tables[0]
	return slices.DeleteFunc(slices.Clone(c.Columns), func(column string) bool {
		return sqltext.ContainsName(table.Journal, column) || sqltext.ContainsName(table.Def.Primary, column)
	})
}
