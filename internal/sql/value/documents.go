package value

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Tagged reports whether MySQL tags a value of the type, in a JSON document, in
// another way than the VARBINARY that a Table makes of it.
func (t Type) Tagged() bool { return t.Class() == Binary && t.Name != "varbinary" }

// CheckDocuments refuses a statement that could put a value into a JSON document
// after it has lost its type. The statement calls the value by name, or it is
// that of the subquery in the tokens at.
func CheckDocuments(text *sqltext.Statement, name string, at sqltext.Span) error {
	within := func(i int) bool { return at.From <= i && i < at.To }
	for i := range text.Tokens {
		if within(i) && i > at.From || !within(i) && !strings.EqualFold(text.Name(i), name) {
			continue
		}
		for args := text.Enclosing(i); args.From > 1; args = text.Enclosing(args.From - 1) {
			function := strings.ToUpper(text.Name(args.From - 2))
			if text.Is(args.To-1, "JSON") || strings.HasPrefix(function, "JSON_") {
				return fault.Refuse("put "+name+" into a JSON document after it has come from other shards, since the document would show another type",
					"build the document in the query that reads the value, or in the program")
			}
			if slices.Contains([]string{"CAST", "CONVERT", "HEX", "TO_BASE64", "BIN_TO_UUID", "INET6_NTOA", "CONCAT", "LENGTH", "MD5"}, function) {
				break
			}
		}
	}
	return nil
}
