package value

import (
	"database/sql/driver"
	"strconv"
	"strings"
	"unicode/utf8"

	"vitess.io/vitess/go/vt/sqlparser"
)

// ArgOf returns the argument of e, or nil if e is no placeholder. Args are those
// of the text that e was parsed from.
func ArgOf(e sqlparser.Expr, args []driver.Value) driver.Value {
	if placeholder, ok := e.(*sqlparser.Argument); ok {
		// The parser calls the placeholders v1, v2 and so on.
		if n, _ := strconv.Atoi(strings.TrimPrefix(placeholder.Name, "v")); n > 0 && n <= len(args) {
			return args[n-1]
		}
	}
	return nil
}

// IsASCII reports whether s means the same in every character set that a connection can have.
func IsASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}
