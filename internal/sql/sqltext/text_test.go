package sqltext

import (
	"database/sql/driver"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func texts(s *Statement, spans []Span) (all []string) {
	for _, span := range spans {
		all = append(all, s.Text(span))
	}
	return all
}

func TestScanInMode(t *testing.T) {
	const sql = `a /*!50003 b /* c */*/ "d""\" 'e\n' -- f`
	for mode, want := range map[string][]string{
		"":                                 {"a", "b", `"d""\" 'e\n' -- f`},
		"NO_BACKSLASH_ESCAPES":             {"a", "b", `string d"\`, `string e\n`},
		"ANSI_QUOTES":                      {"a", "b", `d"\`, "string e\n"},
		"ANSI_QUOTES,NO_BACKSLASH_ESCAPES": {"a", "b", `d"\`, `string e\n`},
	} {
		s := ScanInMode(sql, mode)
		var got []string
		for i := range s.Tokens {
			switch value, ok := s.StringAt(i); {
			case !ok:
				got = append(got, s.Name(i))
			case mode == "": // the string is never closed
				got = append(got, s.TextAt(i))
			default:
				got = append(got, "string "+value)
			}
		}
		assert.Equal(t, want, got, mode)
	}
}

func TestStartsWith(t *testing.T) {
	for sql, want := range map[string]bool{
		"select 1": true, " ((/* DO */ # DO\nSELECT": true, "SELECTED": false, "`SELECT`": false, "DO (SELECT 1)": false, "/* SELECT": false, "": false,
	} {
		assert.Equal(t, want, StartsWith(sql, "WITH", "SELECT"), sql)
	}
}

func TestConjuncts(t *testing.T) {
	for condition, want := range map[string][]string{
		"a AND (b AND (c OR d)) AND (SELECT e AND f)": {"a", "b", "(c OR d)", "(SELECT e AND f)"},
		"a BETWEEN 1 AND b BETWEEN 2 AND c AND d":     {"a BETWEEN 1 AND b BETWEEN 2 AND c", "d"},
		"a AND b OR c": nil, "a AND b || c": nil, "@v := a AND b": nil, "CASE WHEN a AND b THEN c END": nil,
	} {
		s := Scan(condition, Names{})
		assert.Equal(t, want, texts(s, s.Conjuncts(s.All())), condition)
	}
}

func TestFromTables(t *testing.T) {
	for sql, want := range map[string][]string{
		"SELECT 1 FROM a x, (b LEFT OUTER JOIN c ON LEFT(d, 1)) NATURAL JOIN (SELECT 1 FROM e) f ORDER BY g, h": {"a x", "b", "c", "(SELECT 1 FROM e) f"},
		"SELECT NTH_VALUE(a, 1) FROM FIRST OVER () FROM b USE INDEX FOR ORDER BY (c) FOR UPDATE OF b, d":        {"b USE INDEX FOR ORDER BY (c)"},
		"SELECT * FROM a JOIN b USING (c) ON DUPLICATE KEY UPDATE d = 1, e = 2":                                 {"a", "b"},
		"SELECT 1 UNION SELECT 1 FROM a": nil,
	} {
		s := Scan(sql, Names{})
		assert.Equal(t, want, texts(s, s.FromTables(s.FromOf(0))), sql)
	}
}

func TestEdited(t *testing.T) {
	x := Plain("x")
	for _, c := range []struct {
		sql, want string
		edits     []Edit
	}{
		{"/* a */ b /*! c */ d /* e */ f -- g\nh; ", "/* a */ b /*! c */ x -- g\nh", []Edit{Replace(Span{1, 3}, x)}},
		{"f(a,b)", "f(x, x)", []Edit{Replace(Span{4, 5}, x), Replace(Span{2, 3}, x)}},
		{"a\nb\nc", "a\nx\nc", []Edit{Replace(Span{1, 2}, x)}},
		{"a b c", "a y x c", []Edit{Replace(Span{1, 2}, x), Insert(1, Plain("y"))}},
		{"a--b", "a--x", []Edit{Replace(Span{3, 4}, x)}},
	} {
		assert.Equal(t, c.want, Scan(c.sql, Names{}).Edited(Binding{}, c.edits...).SQL, c.sql)
	}

	got := Scan("? + ? + ?", Names{}).Edited(Binding{Args: []driver.Value{1, 2, 3}}, Replace(Span{2, 3}, List([]driver.Value{4, 5}).Wrap("f(", ")")))
	require.Equal(t, Expr{SQL: "? + f(?, ?) + ?", Args: []driver.Value{1, 4, 5, 3}}, got)
}
