package program

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// bodies has what each statement uses, in the order of its keywords.
var bodies = map[string]string{
	"SELECT EXTRACT(DAY FROM d), f(x), db.g() FROM a USE INDEX FOR ORDER BY (i, j), db.b JOIN (c, d) ON 1 ORDER BY x, y": "SELECT a, SELECT db.b, SELECT c, SELECT d, f(), db.g()",
	"SELECT * FROM ((SELECT 1 FROM a) UNION (SELECT 2) ORDER BY x, y) u, { OJ b LEFT JOIN c ON 1 } FOR UPDATE OF b, c":   "SELECT b, SELECT c, SELECT a",
	"SELECT NTH_VALUE(x, 2) FROM FIRST OVER (), 1 + truncate FROM a, LATERAL (TABLE b) l WHERE f()":                      "SELECT a, SELECT b, f()",
	"WITH a (x) AS (SELECT * FROM a), b AS (SELECT * FROM a) SELECT * FROM b, db.b":                                      "SELECT a, SELECT db.b",
	"BEGIN WITH a AS (SELECT 1) SELECT * FROM a; SELECT * FROM a; END":                                                   "SELECT a",
	"REPLACE a (x) SELECT REPLACE(x, 1, 2) FROM b":                                                                       "INSERT a, DELETE a, SELECT b",
	"INSERT INTO a SELECT * FROM b FOR UPDATE ON DUPLICATE KEY UPDATE id = id, x = 1":                                    "INSERT a, UPDATE a x, SELECT b",
	"UPDATE a p JOIN b ON 1 SET p.x = 1, p.y := 2":                                                                       "UPDATE a x y, SELECT b",
	"SET STATEMENT max_statement_time = 1 FOR UPDATE a SET x = 1":                                                        "UPDATE a x",
	"DELETE p FROM a AS p JOIN b USING (id)":                                                                             "DELETE a, SELECT b",
	"DELETE FROM b USING a JOIN b":                                                                                       "SELECT a, DELETE b",
	"DELETE FROM a RETURNING x, y":                                                                                       "DELETE a",
	"LOAD DATA INFILE 'f' REPLACE INTO TABLE a (x)":                                                                      "INSERT a, DELETE a",
	"BEGIN TRUNCATE a; DROP TABLE IF EXISTS b, c; RENAME TABLE d TO e; CREATE INDEX i ON f (x); END":                     "DDL a, DDL b, DDL c, DDL d, DDL e, DDL f",
	"BEGIN CREATE TEMPORARY TABLE a AS SELECT * FROM a; DELETE FROM a; CREATE TABLE b TABLE c; END":                      "SELECT a, DDL b, DDL c, SELECT c",
	"BEGIN PREPARE s FROM 'DELETE FROM a WHERE x = ''y'''; CALL db.p; END":                                               "DELETE a, db.p()",
}

func uses(sql, mode string) string {
	b, _ := readProgram(sqltext.ScanInMode(sql, mode), mode)
	var list []string
	spell := func(n name) string { return strings.TrimPrefix(n.database+"."+n.object, ".") }
	for _, a := range b.accesses {
		list = append(list, strings.Join(append([]string{string(a.action), spell(a.name)}, a.columns...), " "))
	}
	for _, c := range b.calls {
		list = append(list, spell(c.name)+"()")
	}
	return strings.Join(list, ", ")
}

func TestBodiesShowWhatTheyUse(t *testing.T) {
	for sql, want := range bodies {
		assert.Equal(t, want, uses(sql, ""), sql)
	}
	assert.Equal(t, "SELECT a b", uses(`SELECT 'x\' FROM "a b" -- '`, "ANSI_QUOTES,NO_BACKSLASH_ESCAPES"))
	assert.Empty(t, uses(`SELECT 'x\' FROM "a b" -- '`, ""))
}

func FuzzScan(f *testing.F) {
	for sql := range bodies {
		f.Add(sql)
	}
	f.Add("CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN DECLARE a, b INT; SET @q = 'x', NEW.k = 1; EXECUTE IMMEDIATE @q; INSERT t (a) VALUES (NEW.k); END")
	f.Fuzz(func(_ *testing.T, sql string) {
		for end := range min(len(sql), 200) {
			Scan(sqltext.Scan(sql[:end+1], sqltext.Names{}))
			uses(sql[:end+1], "")
		}
	})
}
