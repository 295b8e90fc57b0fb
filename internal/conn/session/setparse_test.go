package session

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// A variable's name is written into statements, where it must stay one name.
func FuzzParseSet(f *testing.F) {
	for _, seed := range []string{
		"SET @a := ?", "SET @`a``b` = 1, @'c\\'' = 2", "SET @@session.x = (@b := 1)", "/*!1 SET NAMES x */", "SET @' = 1",
		"SET SESSION TRANSACTION READ ONLY", "SET @ = 1", "SET @, := 1", "SET = ", "SET @a = @( := 1",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		parsed, err := parseSet(sql)
		if err != nil {
			return
		}
		for _, v := range parsed.variables(false) {
			text := sqltext.Scan(v.sql+" x", sqltext.Names{})
			require.Len(t, text.Tokens, 2, v.sql)
			require.Equal(t, sqltext.Variable, text.Tokens[0].Kind, v.sql)
			require.Equal(t, len(v.sql), text.Tokens[0].End, v.sql)
			require.NotContains(t, []string{"@``", systemPrefix}, v.sql)
		}
	})
}
