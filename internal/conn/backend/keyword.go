package backend

import (
	"regexp"
	"strings"
)

// firstKeyword returns the first word of a statement, past comments and parentheses.
func firstKeyword(sql string) string {
	for {
		sql = strings.TrimLeft(sql, " \t\r\n(")
		switch {
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		case strings.HasPrefix(sql, "--"), strings.HasPrefix(sql, "#"):
			_, sql, _ = strings.Cut(sql, "\n")
		default:
			end := 0
			for end < len(sql) && 'a' <= sql[end]|0x20 && sql[end]|0x20 <= 'z' {
				end++
			}
			return sql[:end]
		}
	}
}

func startsWith(sql string, keywords ...string) bool {
	first := firstKeyword(sql)
	for _, keyword := range keywords {
		if strings.EqualFold(first, keyword) {
			return true
		}
	}
	return false
}

func changesSchema(sql string) bool {
	return startsWith(sql, "ALTER", "CREATE", "DROP", "RENAME")
}

// effects errs on the safe side: a match inside a string only costs time.
var effects = regexp.MustCompile(`(?i)\b(UPDATE|DELETE|SHARE|INTO)\b|:=|;\s*\S`)

// onlyReads reports whether a statement can be stopped halfway without losing
// a write or a lock that the caller counts on.
func onlyReads(sql string) bool {
	return startsWith(sql, "SELECT", "WITH", "TABLE", "SHOW") && !effects.MatchString(sql)
}
