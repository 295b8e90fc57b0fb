package sqltext

import (
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzStatement(f *testing.F) {
	for _, seed := range []string{
		"SELECT shop.t.a, (SELECT ? FROM t) FROM shop.t, `t` x WHERE '?\\'' = \"t\" /* ? */ -- ?\n# ?\nUNION SELECT @`a`, @@b FROM (t) LIMIT ?;",
		"INSERT LOW_PRIORITY INTO t (t.a) VALUES (?), ((SELECT 1 FROM u)) ON DUPLICATE KEY UPDATE t.a = ?",
		"REPLACE t SELECT * FROM t JOIN u", "UPDATE t STRAIGHT_JOIN u SET t.a = ?", "DELETE FROM t WHERE t.a = ?", "DELETE FROM t USING t, u", "DELETE t.* FROM t",
		"/*! t */ /* /* ) ( '",
	} {
		f.Add(seed)
	}
	names := Names{Database: "shop", Logical: func(name string) string {
		if strings.EqualFold(name, "t") {
			return "t"
		}
		return ""
	}}
	f.Fuzz(func(t *testing.T, sql string) {
		s := Scan(sql, names)
		end := 0
		for i, token := range s.Tokens {
			require.True(t, end <= token.Start && token.Start < token.End && s.Tokens[token.Pair].Pair == i)
			end = token.End
		}
		s.Traits(s.All())
		if s.Mentioned() == "" || s.Parse() != nil || len(s.Refs) == 0 {
			return
		}
		const physical = "p`'? --"
		rendered := s.Whole(Binding{Args: make([]driver.Value, s.Params), Physical: func(string) string { return physical }})
		again := Scan(rendered.SQL, Names{Database: "shop", Logical: func(name string) string {
			if name == physical {
				return name
			}
			return ""
		}})
		require.Len(t, rendered.Args, again.Params, rendered.SQL)
		require.NoError(t, again.Parse(), rendered.SQL)
		require.Len(t, again.Refs, len(s.Refs), rendered.SQL)
	})
}
