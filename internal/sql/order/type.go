// Package order reproduces MySQL's order of values outside the server.
//
// For each sort key, shards select helper columns from which the order can be
// read exactly: a collation's weights, an ENUM's number, a FLOAT as a double.
// These are encoded so that comparing two rows is comparing two byte strings,
// which are equal just when MySQL calls the keys equal.
package order

import (
	"context"
	"database/sql/driver"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Type is what decides how the values of an expression sort.
type Type struct {
	// Name is in lower case, as information_schema or the protocol gives it.
	Name               string
	Charset, Collation string
	Nullable           bool
	// Column says that the expression is a bare column. Only then does an ENUM
	// sort by number, and a TIMESTAMP by its instant.
	Column bool
	// Members counts the values of an ENUM, if they are known.
	Members int
}

// OfColumn returns the type of a table's column.
func OfColumn(c *schema.Column) Type {
	return Type{Name: c.Type, Charset: c.Charset, Collation: c.Collation, Nullable: c.Nullable, Column: true, Members: len(c.Members)}
}

// Describe asks a source for the types of exprs, and reads no table. Before is
// the query's WITH clause, and after is all that follows its select list, up to
// LIMIT. Every type is nullable, and none a Column.
func Describe(ctx context.Context, call *exec.Call, address func(sqltext.Expr) exec.Target, before sqltext.Expr, exprs []sqltext.Expr, after sqltext.Expr) ([]Type, error) {
	var outer, inner []sqltext.Expr
	for i, e := range exprs {
		name := "k" + strconv.Itoa(i)
		outer = append(outer, sqltext.Expr{SQL: name + ", CHARSET(" + name + "), COLLATION(" + name + ")"})
		inner = append(inner, e.Wrap("", " AS "+name))
	}
	var query sqltext.Builder
	query.Add(before).Text(" SELECT ").Add(sqltext.Join(", ", outer...)).
		Text(" FROM (SELECT 1) AS one LEFT JOIN (SELECT ").Add(sqltext.Join(", ", inner...)).Text(" ").Add(after).
		Text(" LIMIT 0) AS none ON TRUE LIMIT 1")
	rows, err := call.Query(ctx, address(query.Expr()), false)
	if err != nil {
		return nil, err
	}
	columns := rows.Columns()
	types := make([]Type, len(exprs))
	return types, exec.Each(rows, func(row []driver.Value) error {
		for i := range types {
			charset, _ := row[3*i+1].([]byte)
			collation, _ := row[3*i+2].([]byte)
			name := strings.ToLower(strings.TrimPrefix(columns[3*i].Type, "UNSIGNED "))
			types[i] = Type{Name: name, Charset: string(charset), Collation: string(collation), Nullable: true}
		}
		return nil
	})
}

// kind is a way to read and compare values. Cursor tokens hold a hash of its
// number, which must therefore never change.
type kind uint8

const (
	unsortable kind = 0
	constant   kind = 1 // always NULL
	integer    kind = 2
	year       kind = 3
	bits       kind = 4 // BIT and SET, which sort as unsigned numbers
	enum       kind = 5
	decimal    kind = 6
	float      kind = 7
	date       kind = 8 // DATE and DATETIME
	timestamp  kind = 9
	duration   kind = 10 // TIME
	text       kind = 11
	binary     kind = 12
)

func (t Type) kind() kind {
	switch t.Name {
	case "null":
		return constant
	case "tinyint", "smallint", "mediumint", "int", "bigint", "boolean":
		return integer
	case "year":
		return year
	case "decimal":
		return decimal
	case "float", "double":
		return float
	case "date", "datetime":
		return date
	case "time":
		return duration
	case "timestamp":
		return t.ifColumn(timestamp, date)
	case "bit":
		return t.ifColumn(bits, unsortable)
	case "set":
		return t.ifColumn(bits, text)
	case "enum":
		return t.ifColumn(enum, text)
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext",
		"binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		if t.Collation == "" || t.Collation == "binary" {
			return binary
		}
		return text
	}
	return unsortable
}

func (t Type) ifColumn(column, expression kind) kind {
	if t.Column {
		return column
	}
	return expression
}

// Integer reports whether the values are whole numbers in their own order.
func (t Type) Integer() bool { return t.kind() == integer }

// Sortable reports whether the type has an order that can be reproduced.
func (t Type) Sortable() bool { return t.kind() != unsortable }
