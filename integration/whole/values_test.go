package whole

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// A UNION makes a zero of a stored date that the sql_mode does not allow.
func TestDatesComeAsTheyAreStored(t *testing.T) {
	f := testkit.New(t, testkit.Spec{
		Sources:  2,
		Setup:    "CREATE TABLE t (id INT PRIMARY KEY, d DATE, dt DATETIME(3));\nINSERT INTO t VALUES (0, '2020-01-01', NULL), (1, NULL, '2020-01-01');",
		Topology: "tables:\n  t: {key: id, rule: mod, shards: [a.t0, b.t1, a.t2, b.t3]}\n",
		Place:    map[string]string{"t": testkit.Mod("id", 4)},
	})
	root, err := f.Source(t, 0).Conn(t.Context())
	require.NoError(t, err)
	defer root.Close()
	run(t, root, "SET sql_mode = 'ALLOW_INVALID_DATES'")
	for _, table := range []string{f.Oracle + ".t", f.Shards("t")[3]} {
		run(t, root, fmt.Sprintf("INSERT INTO %s VALUES (3, '2020-01-02', '2020-01-02'), (7, '1980-00-00', '2020-02-31 01:02:03.5')", table))
	}
	for _, params := range []string{"sql_mode=TRADITIONAL", "sql_mode=TRADITIONAL&parseTime=true"} {
		pair := f.Open(t, testkit.Access{Params: params})
		pair.Query(t, "SELECT SUM(id) FROM t")
		pair.Query(t, "SELECT d FROM t ORDER BY id LIMIT 5")
		pair.Query(t, "SELECT dt FROM t ORDER BY id + 1")
		pair.Query(t, "SELECT MAX(dt) FROM t")
	}
}
