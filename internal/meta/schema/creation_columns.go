package schema

import (
	"iter"
	"regexp"
)

// columnLine tells a column from a key by its type, which is in lower case.
var columnLine = regexp.MustCompile(`(?m)^  ` + identifier + `( [a-z].*)`)

// Columns yields the name and the definition of each column, those that the
// account has no grant on too.
func (c *Creation) Columns() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, m := range columnLine.FindAllStringSubmatch(c.Text, -1) {
			// With sql_quote_show_create off, a bare name follows these words.
			if m[1] != "KEY" && m[1] != "CONSTRAINT" && !yield(unquoteName(m[1]), m[2]) {
				return
			}
		}
	}
}
