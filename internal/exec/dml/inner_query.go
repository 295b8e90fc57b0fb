package dml

import (
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// opensQuery reports whether token i is the parenthesis around a whole query.
// That may start with one of its own, as ((SELECT 1) UNION (SELECT 2)) does.
func (c *change) opensQuery(i int) bool {
	if !c.Is(i, "(") {
		return false
	}
	if c.Is(i+1, "SELECT", "WITH") {
		return true
	}
	return c.opensQuery(i+1) && (c.SetOperatorAt(c.Next(i+1)) || c.Is(c.Next(i+1), "ORDER", "LIMIT"))
}

// asBlock returns a UNION, or a query in parentheses, as one block. The columns
// of a derived table keep their names. Those of a subquery may come twice.
func asBlock(e sqltext.Expr, width int, derived bool) sqltext.Expr {
	if derived {
		return e.Wrap("SELECT * FROM (", ") AS _united"+noLimit)
	}
	names := make([]string, width)
	for i := range names {
		names[i] = "c" + strconv.Itoa(i)
	}
	return e.Wrap("WITH _united ("+strings.Join(names, ", ")+") AS (", ") SELECT * FROM _united"+noLimit)
}

// checkDocuments refuses to put bytes of table, which stands for span, into a
// JSON document that would tag them with another type.
func (o *resolving) checkDocuments(table *value.Table, span sqltext.Span) error {
	for _, c := range table.Columns {
		if c.Tagged() && !o.written.settings.MariaDB {
			if err := value.CheckDocuments(o.Statement, c.Name, span); err != nil {
				return err
			}
		}
	}
	return nil
}
