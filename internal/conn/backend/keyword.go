package backend

import (
	"regexp"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

func changesSchema(sql string) bool {
	return sqltext.StartsWith(sql, "ALTER", "CREATE", "DROP", "RENAME")
}

// effects errs on the safe side: a match inside a string only costs time.
var effects = regexp.MustCompile(`(?i)\b(UPDATE|DELETE|SHARE|INTO)\b|:=|;\s*\S`)

// onlyReads reports whether a statement can be stopped halfway without losing
// a write or a lock that the caller counts on.
func onlyReads(sql string) bool {
	return sqltext.StartsWith(sql, "SELECT", "WITH", "TABLE", "SHOW") && !effects.MatchString(sql)
}
