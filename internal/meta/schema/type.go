package schema

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/sql/order"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// ValueType returns the type of c's values. If c is nil, that is the zero Type.
func (c *Column) ValueType() value.Type {
	if c == nil {
		return value.Type{}
	}
	return value.Type{Name: c.Type, Unsigned: c.Unsigned, Precision: int64(c.Precision), Scale: int64(c.Scale),
		Charset: c.Charset, Collation: c.Collation, Padded: strings.HasSuffix(c.FullType, "zerofill")}
}

// Class returns the class of c's type.
func (c *Column) Class() value.Class { return c.ValueType().Class() }

// Integer reports whether c, which may be nil, has one of the five integer types.
func (c *Column) Integer() bool { return c.ValueType().Bits() > 0 }

// Operand returns the column as something to sort by.
func (c *Column) Operand() order.Operand {
	return order.Operand{Type: c.ValueType(), Nullable: c.Nullable, Column: true, Members: len(c.Members)}
}
