package scan

import (
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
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

// CountedBy returns the rows of a SELECT, in no order.
func CountedBy(q *sqltext.Select, s *scope.Scope) Counted {
	c := Counted{Select: q, Scope: s}
	switch {
	case !oneTable(q, s) || !s.Tables[0].Sharded():
		c.Obstacle = "the query reads more than one table"
	case !q.Lock.Empty():
		c.Obstacle = "the query locks rows"
	case !q.Traits(q.Where).Stable():
		c.Obstacle = "the filter depends on the clock, on chance or on a variable: pass its value as an argument"
	case q.Has(q.From, "PARTITION"):
		c.Obstacle = "the query names a partition"
	}
	if q.Node.Where == nil || c.Obstacle != "" {
		return c
	}
	for i := q.Where.From; i < q.Where.To; i++ {
		if q.Is(i, "SELECT", "MATCH", "DEFAULT") {
			c.Obstacle = "the filter has a subquery, MATCH or DEFAULT"
		}
	}
	for _, name := range sqltext.All[*sqlparser.ColName](q.Node.Where) {
		switch column := s.Tables[0].Def.Column(name.Name.String()); {
		case column == nil:
			c.Obstacle = "the filter names " + name.Name.String() + ", which is no column"
		case column.Type == "timestamp" && !s.Settings.FixedZone():
			// In the hour that repeats, an index compares instants, and a row's own test local times.
			c.Obstacle = "the filter has a TIMESTAMP, and the session's time_zone may have daylight saving: set it to an offset"
		default:
			c.add(column.Name)
		}
	}
	return c
}

func (c *Counted) add(column string) {
	if !sqltext.ContainsName(c.Columns, column) {
		c.Columns = append(c.Columns, column)
	}
}

// Counted returns the query's rows, in their order.
func (q *Query) Counted() Counted {
	c := CountedBy(q.Select, q.Scope)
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
