package schema

import (
	"regexp"
	"strings"

	"github.com/shardmysql/shardmysql/internal/sql/order"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// readColumn takes a row of information_schema.COLUMNS.
func readColumn(r row, mariaDB bool) Column {
	c := newColumn(r.text("COLUMN_NAME"), r.text("COLUMN_TYPE"), r.text("EXTRA"))
	c.Type = strings.ToLower(r.text("DATA_TYPE"))
	c.Nullable = r.text("IS_NULLABLE") == "YES"
	c.Length = r.number("CHARACTER_MAXIMUM_LENGTH")
	c.Precision = int(r.number("NUMERIC_PRECISION"))
	c.Scale = int(max(r.number("NUMERIC_SCALE"), r.number("DATETIME_PRECISION")))
	c.Charset, c.Collation = r.text("CHARACTER_SET_NAME"), r.text("COLLATION_NAME")
	c.Expression = r.text("GENERATION_EXPRESSION")
	if r.value("COLUMN_DEFAULT") != nil {
		c.setDefault(r.text("COLUMN_DEFAULT"), mariaDB)
	}
	return c
}

func newColumn(name, fullType, extra string) Column {
	extra = strings.ToLower(extra)
	c := Column{
		Name:          name,
		FullType:      fullType,
		Extra:         extra,
		AutoIncrement: strings.Contains(extra, "auto_increment"),
		Invisible:     strings.Contains(extra, "invisible"),
		Generated:     strings.Contains(extra, " generated"),
		OnUpdate:      strings.Contains(extra, "on update"),
	}
	if strings.HasPrefix(fullType, "enum(") || strings.HasPrefix(fullType, "set(") {
		s := sqltext.Scan(fullType, sqltext.Names{})
		for i := range s.Tokens {
			if member, ok := s.StringAt(i); ok {
				c.Members = append(c.Members, member)
			}
		}
	} else {
		c.Unsigned = strings.Contains(fullType, " unsigned")
	}
	return c
}

var (
	plainConstant = regexp.MustCompile(`^(?:-?[0-9.]+(?:e[-+]?[0-9]+)?|b'[01]*')$`)
	displayWidth  = regexp.MustCompile(`^((?:tiny|small|medium|big)?int|year)\(\d+\)`)
)

// setDefault takes COLUMN_DEFAULT. MySQL gives a constant bare and marks an
// expression in EXTRA; MariaDB gives SQL for both.
func (c *Column) setDefault(text string, mariaDB bool) {
	switch s := sqltext.Scan(text, sqltext.Names{}); {
	case !mariaDB:
		c.DefaultIsExpression = strings.Contains(c.Extra, "default_generated")
	case text == "NULL":
		return
	case len(s.Tokens) == 1 && s.Tokens[0].Kind == sqltext.String:
		text, _ = s.StringAt(0)
	default:
		c.DefaultIsExpression = !plainConstant.MatchString(text)
	}
	c.Default = &text
}

var quoteUnescaper = strings.NewReplacer(`\\`, `\`, `\'`, `'`)

// DefaultSQL returns the expression of the column's default, fit for scanning,
// or "" if it has none or a constant.
func (c *Column) DefaultSQL() string {
	switch {
	case !c.DefaultIsExpression || c.Default == nil:
		return ""
	case strings.Contains(c.Extra, "default_generated"): // MySQL shows it escaped
		return quoteUnescaper.Replace(*c.Default)
	}
	return *c.Default
}

// storedType is the column's type without a display width, which changes no
// value unless the column is ZEROFILL.
func (c *Column) storedType() string {
	if strings.HasSuffix(c.FullType, "zerofill") {
		return c.FullType
	}
	return displayWidth.ReplaceAllString(c.FullType, "$1")
}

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
