package session

import (
	"testing"

	"github.com/stretchr/testify/require"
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
			tokens := tokenize(v.sql + " x")
			require.Len(t, tokens, 3, v.sql)
			require.Equal(t, v.sql, tokens[0]+tokens[1])
			require.Greater(t, len(tokens[1]), 1, v.sql)
		}
	})
}
