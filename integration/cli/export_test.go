package cli

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// awkward has a value of each type that an export could mangle.
var awkward = testkit.Spec{
	Sources: 2,
	Setup: `CREATE TABLE things (id TINYINT(1) PRIMARY KEY, big BIGINT UNSIGNED, exact DECIMAL(30,10), ratio FLOAT, score DOUBLE,
			at DATETIME(3), day DATE, span TIME, code VARBINARY(4), image BLOB, bits BIT(9), doc JSON, state ENUM('007', 'new'), body TEXT);
		INSERT INTO things VALUES
			(1, 18446744073709551615, -12345678901234567890.0000000010, 16777216, -1e-300, '2024-01-02 03:04:05.060', '2024-01-01', '-838:59:59',
				x'00ff', '', b'100000001', '{"a": null}', '007', 'a,"b"\r\n李😀'),
			(2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
		CREATE TABLE texts (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(40))`,
	Topology: "tables: {things: {key: id, rule: mod}, texts: {key: id, rule: mod}}",
	Place:    map[string]string{"things": testkit.Mod("id", 2), "texts": testkit.Mod("id", 2)},
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestExportKeepsEveryValue(t *testing.T) {
	t.Parallel()
	f := testkit.New(t, awkward)
	execute(t, f.Source(t, 1), "UPDATE IGNORE things SET day = '0000-00-00'")
	const wantCSV = "\uFEFFid,big,exact,ratio,score,at,day,span,code,image,bits,doc,state,body\n" +
		`1,18446744073709551615,-12345678901234567890.0000000010,16777216,-1e-300,2024-01-02 03:04:05.060,0000-00-00,-838:59:59,` +
		`0x00ff,0x,0x0101,"{""a"": null}",'007,"a,""b""` + "\r\n李😀\"\n" +
		`2,\N,\N,\N,\N,\N,\N,\N,\N,\N,\N,\N,\N,\N` + "\n"
	const wantJSON = `{"id":1,"big":18446744073709551615,"exact":"-12345678901234567890.0000000010","ratio":16777216,"score":-1e-300,` +
		`"at":"2024-01-02 03:04:05.060","day":"0000-00-00","span":"-838:59:59","code":"0x00ff","image":"0x","bits":"0x0101",` +
		`"doc":"{\"a\": null}","state":"007","body":"a,\"b\"\r\n李😀"}` + "\n" +
		`{"id":2,"big":null,"exact":null,"ratio":null,"score":null,"at":null,"day":null,"span":null,"code":null,"image":null,"bits":null,` +
		`"doc":null,"state":null,"body":null}` + "\n"
	for _, params := range []string{"", "parseTime=true&loc=Asia%2FTokyo&charset=latin1&interpolateParams=true", "collation=latin1_bin&tinyInt1IsBool=true"} {
		dsn := dsnFlag(t, f, testkit.Access{Params: params})
		dir := t.TempDir()
		for name, want := range map[string]string{"x.csv": wantCSV, "x.JSONL": wantJSON} {
			path := filepath.Join(dir, name)
			assert.Equal(t, "wrote 2 rows to "+path+"\n", succeed(t, "export", dsn, "things", "-o", path, "--batch=1"))
			assert.Equal(t, want, readFile(t, path))
		}
		assert.Equal(t, wantJSON, succeed(t, "export", dsn, "SELECT * FROM things ORDER BY id", "--json"))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, entries, 2, "no work is left behind")
	}
}

func TestExportKeepsTextAsTextInASpreadsheet(t *testing.T) {
	t.Parallel()
	dsn := dsnFlag(t, testkit.New(t, awkward), testkit.Access{})
	guarded := []any{"=1+1", "+SUM(A1)", "-2", "@a", "\t=1", "\r=1", " =1", "＝1", "'quoted", "007", "1e5", "3/4", ".5", "(1)", "$5", "#N/A", "true", "SEPT2", "Mar 1", `\N`}
	plain := []any{"", "ann", "a=1", "March", "truest", "李雷", `{"a":1}`, "NULL"}
	args, err := json.Marshal(append(guarded, plain...))
	require.NoError(t, err)
	succeed(t, "query", dsn, "INSERT INTO texts (body) VALUES (NULL)"+strings.Repeat(", (?)", len(guarded)+len(plain)), "--args="+string(args))

	const query = "SELECT body AS `=body` FROM texts ORDER BY id"
	want := [][]string{{"'=body"}, {`\N`}}
	for _, text := range guarded {
		want = append(want, []string{"'" + text.(string)})
	}
	for _, text := range plain {
		want = append(want, []string{text.(string)})
	}
	records, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(succeed(t, "export", dsn, query), "\uFEFF"))).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, want, records)

	assert.True(t, strings.HasPrefix(succeed(t, "export", dsn, query, "--raw", "--null=<none>"), "=body\n<none>\n=1+1\n"))
	o := run(t, "export", dsn, query, "--raw")
	assert.Equal(t, exitFailed, o.code)
	assert.Contains(t, o.stderr, "would be read back as NULL")
}

// Each of these gives the oracle's rows, though some cannot be walked by a cursor.
func TestExportOfEachKindOfQuery(t *testing.T) {
	t.Parallel()
	f := testkit.Shared(t, shop)
	dsn := dsnFlag(t, f, testkit.Access{})
	oracle := f.Server.Connect(t, f.Oracle)
	for query, warns := range map[string]bool{
		"SELECT id, amount FROM orders WHERE id <= 30 ORDER BY amount DESC, id; -- the end": false,
		"SELECT id, amount FROM orders WHERE id IN (4, 8, 12, 16, 20) ORDER BY id":          false,
		"SELECT id, amount FROM orders WHERE id = 0":                                        false,
		"SELECT id, -id FROM users ORDER BY id":                                             false,
		"SELECT id, -id FROM unlisted ORDER BY id":                                          true,
		"SELECT COUNT(*), MAX(id) FROM orders":                                              false,
		"SELECT id, amount FROM orders ORDER BY id LIMIT 5 OFFSET 3000":                     true,
		"SELECT amount, COUNT(*) FROM orders GROUP BY amount ORDER BY amount":               true,
	} {
		want := ""
		for _, row := range testkit.Query(t.Context(), oracle, query).Rows {
			want += fmt.Sprintf("%d,%d\n", row...)
		}
		path := filepath.Join(t.TempDir(), "x.csv")
		o := run(t, "export", dsn, query, "-o", path, "--batch=2")
		require.Zero(t, o.code, "%s: %+v", query, o)
		_, got, _ := strings.Cut(readFile(t, path), "\n")
		assert.Equal(t, want, got, query)
		assert.Equal(t, warns, strings.Contains(o.stderr, "starts again if it is interrupted"), query)
	}
}

func TestExportShowsProgressAndSparesFiles(t *testing.T) {
	t.Parallel()
	dsn := dsnFlag(t, testkit.Shared(t, shop), testkit.Access{})
	path := filepath.Join(t.TempDir(), "x.csv")
	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))

	assert.Contains(t, run(t, "export", dsn, "orders", "-o", path).stderr, "pass --overwrite")
	assert.Contains(t, run(t, "export", dsn, "orders", "-o", filepath.Dir(path), "--overwrite").stderr, "not a regular file")
	assert.Contains(t, run(t, "export", dsn, "SELECT nope FROM orders", "-o", path, "--overwrite").stderr, "Error 1054")
	assert.Equal(t, "precious", readFile(t, path))
	assert.NoDirExists(t, path+".unfinished")

	o := run(t, "export", dsn, "SELECT id + ? FROM orders WHERE id > ?", "--args=[0, 1000]", "-o", path, "--overwrite", "--progress", "--json")
	assert.Contains(t, o.stderr, "(0/3000")
	assert.Equal(t, map[string]any{"file": path, "rows": json.Number("3000"), "resumed": json.Number("0")}, decode[map[string]any](t, o.stdout))
}
