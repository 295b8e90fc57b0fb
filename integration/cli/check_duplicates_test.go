package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

func TestCheckFindsDuplicates(t *testing.T) {
	t.Parallel()
	f := testkit.New(t, testkit.Spec{Sources: 2, Setup: "DO 0", Topology: "tables: {t: {key: k, rule: mod}, own: {key: id, rule: mod}}"})
	a, b := f.Source(t, 0), f.Source(t, 1)
	// MariaDB has no index on an expression.
	lower := "lowered VARCHAR(9) COLLATE utf8mb4_nopad_bin AS (LOWER(exact)) VIRTUAL, UNIQUE KEY lowered (lowered)"
	noPad := "utf8mb4_nopad_bin"
	if !f.Server.MariaDB {
		lower, noPad = "UNIQUE KEY lowered ((LOWER(CONCAT(exact, 'é'))))", "utf8mb4_0900_bin"
	}
	create := []string{"CREATE TABLE own (id INT PRIMARY KEY)", `CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT,
		name VARCHAR(9) COLLATE utf8mb4_unicode_ci, exact VARCHAR(9) COLLATE ` + noPad + `, x VARBINARY(9), y VARBINARY(9), url TEXT, f FLOAT, at DATETIME(3),
		UNIQUE KEY name (name), UNIQUE KEY exact (exact), UNIQUE KEY pair (x, y DESC), UNIQUE KEY url (url(3)), UNIQUE KEY f (f), UNIQUE KEY at (at), ` + lower + ")"}
	const insert = "INSERT INTO t (id, k, name, exact, x, y, url, f, at) VALUES "
	execute(t, a, append(create, "INSERT INTO own VALUES (2)",
		insert+"(1, 0, 'ann', 'a', 'ab', 'c', 'abcd', 16777215, '2024-01-01 00:00:00.001'), (3, 0, NULL, NULL, 'n', NULL, NULL, NULL, NULL)")...)
	execute(t, b, append(create,
		insert+"(2, 1, ' ann', 'a ', 'a', 'bc', 'abd', 16777214, '2024-01-01 00:00:00.002'), (4, 1, NULL, NULL, 'n', NULL, NULL, NULL, NULL)")...)
	duplicates := func(flags ...string) []string {
		return slices.DeleteFunc(findings(t, append(flags, dsnFlag(t, f, testkit.Access{}))...), func(line string) bool { return !strings.Contains(line, "duplicates") })
	}
	assertFinds(t, duplicates())

	execute(t, a, insert+"(5, 0, 'Straße', 'B', 'p', 'q', 'xyz1', 0.1, '2024-02-02'), (6, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL)")
	execute(t, b, insert+"(5, 1, 'STRASSE\u00a0 ', 'b', 'p', 'q', 'XYZ2', 0.1, '2024-02-02'), (6, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL)")
	execute(t, b, "INSERT INTO own VALUES (2)")
	found := duplicates()
	slices.Sort(found)
	assertFinds(t, found,
		`error unique own: unique index PRIMARY \(id\) has duplicates: .* share 1 \(2 on a.own, 2 on b.own\)`,
		`error unique t: unique index PRIMARY \(id\) has duplicates: .* share 2 \(5 on a.t, 5 on b.t; 6 on a.t, 6 on b.t\)`,
		`error unique t: unique index at `,
		`error unique t: unique index f `,
		`error unique t: unique index lowered `,
		`error unique t: unique index name \(name\) .*"Straße" on a.t, "STRASSE`,
		`error unique t: unique index pair \(x, y\) .*\("p", "q"\) on a.t`,
		`error unique t: unique index url \(LEFT\(url, 3\)\) .*"xyz" on a.t, "XYZ" on b.t`)
}
