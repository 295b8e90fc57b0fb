package write

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// claims returns the values that rows give to the loose unique indexes.
func (b *batch) claims(rows []*row) (claims, error) {
	var all claims
	for _, u := range b.table.unique {
		if !u.loose {
			continue
		}
		c, err := b.claim(u, rows)
		if err != nil {
			return nil, err
		}
		if len(c.tuples) > 0 {
			all = append(all, c)
		}
	}
	return all, nil
}

// claim leaves out the rows that cannot repeat a value: those with a new id or a NULL.
func (b *batch) claim(u uniqueIndex, rows []*row) (claim, error) {
	t := b.table
	columns, err := t.columnsOf(u)
	if err != nil {
		return claim{}, err
	}
	c := claim{index: u, columns: columns}
	values := make([]sqltext.Expr, len(columns))
	for _, r := range rows {
		repeatable := !r.generated || !slices.Contains(columns, t.id)
		for i := 0; repeatable && i < len(columns); i++ {
			if values[i], repeatable, err = b.storedValue(b.cell(r, columns[i]), columns[i]); err != nil {
				return claim{}, t.refuseIndex(u, err.Error())
			}
			if !repeatable && u.loose && b.fillsIn(columns[i]) {
				return claim{}, t.refuseIndex(u, "a server would make up a value for "+columns[i].Name)
			}
		}
		if !repeatable {
			continue
		}
		e := values[0]
		if len(values) > 1 {
			e = sqltext.Join(", ", values...).Wrap("(", ")")
		}
		c.tuples, c.homes = append(c.tuples, e), append(c.homes, r.shard)
	}
	return c, nil
}

// storedValue returns SQL that equals what a column stores for a cell, unless that is NULL.
func (b *batch) storedValue(c cell, column *schema.Column) (e sqltext.Expr, notNull bool, err error) {
	var value driver.Value
	switch node := c.node.(type) {
	case *sqlparser.NullVal:
		return e, false, nil
	case *sqlparser.Literal:
		if value = node.Val; node.Type == sqlparser.IntVal {
			value = int64(0)
		}
	}
	switch {
	case c.arg > 0:
		if value = b.args[c.arg-1]; value == nil {
			return e, false, nil
		}
	case c.isDefault() && column.Default == nil:
		return e, false, nil
	case c.isDefault():
		return sqltext.Expr{SQL: "DEFAULT(" + sqltext.Quote(column.Name) + ")"}, true, nil
	case !c.isConstant() && !b.routable(c, column):
		return e, false, fmt.Errorf("only a shard can compute %s", column.Name)
	}
	e = b.render(c, b.call.Logical())
	whole := false
	switch v := value.(type) {
	case int64, uint64:
		whole = true
	case string:
		// A server would cut it, and the rest might be another row's value.
		if column.Length > 0 && formOf(column) == textForm && int64(len([]rune(strings.TrimRight(v, " ")))) > column.Length && !b.strict() {
			return e, false, fmt.Errorf("a value is too long for %s", column.Name)
		}
	}
	scale := "(" + strconv.Itoa(column.Scale) + "))"
	switch form := formOf(column); {
	case form == numberForm && !whole && column.Type != "bit":
		e = e.Wrap("CAST(", " AS DECIMAL(65, "+scale[1:])
	case column.Type == "datetime" || column.Type == "timestamp":
		e = e.Wrap("CAST(", " AS DATETIME"+scale)
	case column.Type == "date":
		e = e.Wrap("CAST(", " AS DATE)")
	case column.Type == "time":
		e = e.Wrap("CAST(", " AS TIME"+scale)
	case column.Type == "float":
		e = e.Wrap("CAST(", " AS FLOAT)")
	case column.Type == "binary":
		e = e.Wrap("CAST(", " AS BINARY("+strconv.FormatInt(column.Length, 10)+"))")
	case column.Type == "char":
		e = e.Wrap("RTRIM(", ")")
	case column.Type == "enum" || column.Type == "set":
	case form == textForm || form == bytesForm:
		if _, isText := value.(string); !isText { // beside a number, text is compared as one
			e = e.Wrap("CONCAT(", ")")
		}
	}
	return e, true, nil
}

// fillsIn reports whether a server can store a value of its own in a column that is given none.
func (b *batch) fillsIn(column *schema.Column) bool {
	return !column.Nullable && (!b.strict() || column.Type == "enum")
}

// strict reports whether a value that does not fit its column fails the statement.
func (b *batch) strict() bool {
	return !b.ignores && strings.Contains(b.table.settings.SQLMode, "STRICT_")
}

func sameExpr(a, b sqltext.Expr) bool {
	return a.SQL == b.SQL && (len(a.Args)+len(b.Args) == 0 || reflect.DeepEqual(a.Args, b.Args))
}
