package schema

import "slices"

// Integer reports whether c, which may be nil, has one of the five integer types.
func (c *Column) Integer() bool {
	return c != nil && slices.Contains([]string{"tinyint", "smallint", "mediumint", "int", "bigint"}, c.Type)
}
