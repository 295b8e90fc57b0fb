package integration

import (
	"testing"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// shopSetup has a table of each kind that writes treat differently: owners is
// sharded by its id, pets by a column outside its primary key, and logins has a
// unique index that no shard can enforce.
const shopSetup = `
CREATE TABLE owners (id BIGINT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20), score INT NOT NULL DEFAULT 0);
CREATE TABLE pets (id BIGINT AUTO_INCREMENT PRIMARY KEY, owner_id BIGINT NOT NULL, name VARCHAR(20), age INT NOT NULL DEFAULT 1, KEY (owner_id));
CREATE TABLE logins (id INT PRIMARY KEY, email VARCHAR(20), visits INT NOT NULL DEFAULT 0, UNIQUE KEY email (email));
CREATE TABLE kinds (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40), n INT NOT NULL DEFAULT 0, UNIQUE KEY name (name));
CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, body VARCHAR(20), n INT NOT NULL DEFAULT 0, UNIQUE KEY body (body));
INSERT INTO owners (id, name, score) VALUES (1,'ann',5),(2,'bob',3),(3,'cy',8),(4,'di',3),(5,'ed',1),(6,'flo',9),(7,'gus',2),(8,'hal',7);
INSERT INTO pets (id, owner_id, name, age) VALUES (1,1,'rex',3),(2,1,'tom',5),(3,2,'kit',1),(4,3,'max',7),(5,4,'bo',2),(6,7,'zip',9);
INSERT INTO logins (id, email) VALUES (1,'a@x'),(2,'b@x'),(3,NULL),(4,'d@x');
INSERT INTO kinds (id, name) VALUES (1,'cat'),(2,'dog'),(3,'eel');
INSERT INTO notes (id, body) VALUES (1,'one');
`

var shopSpec = testkit.Spec{
	Sources: 2,
	Setup:   shopSetup,
	Topology: `
tables:
  owners: {key: id, rule: mod, shards: [a.owners_0, b.owners_1, a.owners_2, b.owners_3]}
  pets: {key: owner_id, rule: mod, shards: [a.pets_0, b.pets_1, a.pets_2, b.pets_3]}
  logins: {key: id, rule: mod}
  kinds: {broadcast: true}
`,
	Place: map[string]string{"owners": testkit.Mod("id", 4), "pets": testkit.Mod("owner_id", 4), "logins": testkit.Mod("id", 2)},
}

func checkShop(t *testing.T, f *testkit.Fixture) {
	t.Helper()
	f.CheckTables(t, "owners", "pets", "logins", "kinds", "notes")
}

// statement is SQL with its arguments.
type statement struct {
	sql  string
	args []any
}

func stmt(sql string, args ...any) statement { return statement{sql, args} }

func onMariaDB(t *testing.T, pair *testkit.Pair) (yes bool) {
	t.Helper()
	if err := pair.Oracle.QueryRowContext(t.Context(), "SELECT VERSION() LIKE '%MariaDB%'").Scan(&yes); err != nil {
		t.Fatal(err)
	}
	return yes
}
