package schema

import "regexp"

// columnLine tells a column from a key by its type, which is in lower case.
var columnLine = regexp.MustCompile(`(?m)^  ` + identifier + ` [a-z]`)

// Columns returns the names of all the columns, those that the account has no grant on too.
func (c *Creation) Columns() (names []string) {
	for _, m := range columnLine.FindAllStringSubmatch(c.Text, -1) {
		if m[1] != "KEY" && m[1] != "CONSTRAINT" { // with sql_quote_show_create off, a name follows these
			names = append(names, unquoteName(m[1]))
		}
	}
	return names
}
