package route

import (
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

var (
	// Collations under which equal strings have equal bytes, but for the spaces
	// at their end in the second case.
	byBytes       = regexp.MustCompile(`^(utf8mb4_0900|(utf8|utf8mb3|utf8mb4|latin1|ascii)_nopad)_bin$`)
	byPaddedBytes = regexp.MustCompile(`^(utf8|utf8mb3|utf8mb4|latin1|ascii)_bin$`)
	// Collations that tell printable ASCII strings apart, but for letter case and
	// the spaces at their end. Those of a language need not: in Latin, u is v.
	byLetters = regexp.MustCompile(`^((utf8|utf8mb3|utf8mb4)_(general|unicode|unicode_520)(_nopad)?_ci|` +
		`utf8mb4_0900_a[is]_c[is]|utf8mb[34]_uca1400(_nopad)?_a[is]_c[is]|(ascii_general|latin1_swedish)(_nopad)?_ci)$`)
)

// foldsEqualKeys reports whether strings that the column calls equal are the
// same bytes once they are stored and folded.
func foldsEqualKeys(column *schema.Column, fold string) bool {
	switch {
	case column.Class() != value.Text || byBytes.MatchString(column.Collation):
		return true
	case byPaddedBytes.MatchString(column.Collation):
		return fold != "" || column.Type == "char"
	}
	return (fold == "lower" || fold == "upper") && byLetters.MatchString(column.Collation)
}

// textOf returns a string as the column would hold it, or false if the server
// might convert it to other bytes.
func (r *Router) textOf(k *key, c value.Constant) (string, bool) {
	column := k.column
	switch {
	case c.Class != value.Text && c.Class != value.Binary && c.Class != value.Bit:
		return "", false
	case column.Type == "uuid":
		if c.MaybeBinary {
			return "", false
		}
		return uuidText(uuidToBin(c))
	case k.binary:
		return c.Text, c.Class != value.Text || r.charset != "" || value.IsASCII(c.Text)
	case !fits(c.Text, column.Charset) || !value.IsASCII(c.Text) && !fits(c.Text, r.charset):
		return "", false
	case column.Type == "char":
		return strings.TrimRight(c.Text, " "), true
	}
	return c.Text, true
}

func uuidText(c value.Constant) (string, bool) {
	if c.Class != value.Binary {
		return "", false
	}
	digits := hex.EncodeToString([]byte(c.Text))
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:], true
}

// fits reports whether s means in a character set what it means in UTF-8.
func fits(s, charset string) bool {
	switch charset {
	case "utf8mb4":
		return utf8.ValidString(s)
	case "utf8", "utf8mb3":
		return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return r > 0xFFFF })
	case "ucs2", "utf16", "utf16le", "utf32", "swe7":
		return false
	}
	return value.IsASCII(s)
}

// storedText returns what the column would hold once given c.
func (r *Router) storedText(k *key, c value.Constant) (string, error) {
	column := k.column
	if c.Class == value.Integer && column.Type != "uuid" {
		c = value.Constant{Class: value.Text, Text: c.Number.String()}
	}
	s, ok := r.textOf(k, c)
	length := int64(len(s))
	if column.Type == "char" || column.Type == "varchar" {
		length = int64(utf8.RuneCountInString(s))
	}
	switch {
	case !ok:
		return "", errors.New("it is not a string that the column would store unchanged")
	case column.Type == "uuid":
	case length > column.Length:
		return "", errors.New("it is longer than the column")
	case column.Type == "binary":
		s += strings.Repeat("\x00", int(column.Length-length))
	}
	return s, nil
}
