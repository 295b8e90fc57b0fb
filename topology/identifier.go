package topology

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// foreignPattern matches the runs of numbers of other tools that slipIn would take for a name.
var foreignPattern = regexp.MustCompile(`\$(->)?\{|\$\d+-\d+|\(\d+-\d+\)`)

// slipIn says what keeps text from being the name of a table or a column, or
// returns "". MySQL allows nearly any name, but one that is quoted, qualified,
// a pattern, or changed by a word processor is not what its writer meant, and
// would leave the real table unsharded.
func slipIn(name string) string {
	switch {
	case name == "":
		return "is empty"
	case !utf8.ValidString(name):
		return "is not UTF-8"
	case utf8.RuneCountInString(name) > 64:
		return "has more than 64 characters"
	case name != strings.Trim(name, " "):
		return "starts or ends with a space"
	case name != strings.Trim(name, `'"`):
		return "is in quotes"
	}
	for _, r := range name {
		switch {
		case r != ' ' && unicode.In(r, unicode.C, unicode.Z, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			return fmt.Sprintf("holds the invisible character %U", r)
		case strings.ContainsAny(norm.NFKC.String(string(r)), "`.,:;{}[]*?%<>|~ \u3002") && r != ' ',
			r >= utf8.RuneSelf && unicode.In(r, unicode.Quotation_Mark, unicode.Dash):
			return fmt.Sprintf("holds %#U", r)
		}
	}
	if plain := norm.NFKC.String(name); plain != name && (len(plain) == utf8.RuneCountInString(plain) || !norm.NFC.IsNormalString(name)) {
		return "looks like " + plain + ", but has other characters"
	}
	return ""
}
