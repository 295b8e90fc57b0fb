package ddl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/config/dsn"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/introspect"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// introspector plans the query of information_schema that a SHOW stands for.
type introspector struct{ env *exec.Env }

func (i introspector) Plan(query sqltext.Expr) (exec.Input, error) {
	node, err := introspect.Plan(i.env, sqltext.Scan(query.SQL, i.env.Names), nil)
	return exec.Input{Node: node, Slots: query.Args}, err
}

// FuzzPlan feeds the planners that read tokens, which get text that no parser
// has accepted. Each seed is also tried cut short after every word.
func FuzzPlan(f *testing.F) {
	topology, _, err := dsn.Parse("source=u@tcp(a)/shop source=u@tcp(b)/shop orders=mod(id) users=broadcast")
	require.NoError(f, err)
	l, err := layout.New(topology)
	require.NoError(f, err)
	env := &exec.Env{Layout: l, Names: sqltext.Names{Database: "shop", Logical: func(name string) string {
		if t := l.Table(name); t != nil {
			return t.Name
		}
		return ""
	}}}
	env.Planner = introspector{env}
	for _, seed := range []string{
		"CREATE TABLE IF NOT EXISTS shop . orders ( id INT CONSTRAINT c CHECK ( id ) , , UNIQUE k ( id ( 2 ) ) , CONSTRAINT f FOREIGN KEY x ( id ) REFERENCES users ( id ) ON DELETE CASCADE ) AUTO_INCREMENT = 5",
		"CREATE TABLE orders ( LIKE users )", "CREATE TABLE x AS SELECT orders FROM y",
		"ALTER TABLE orders WAIT 1 ADD COLUMN ( a INT DEFAULT ( NOW ( ) ) ) , CHANGE id id DECIMAL ( 5 , 0 ) , MODIFY b INT , DROP FOREIGN KEY f , RENAME INDEX a TO b , ADD CONSTRAINT IF NOT EXISTS c UNIQUE ( a )",
		"CREATE UNIQUE INDEX orders ON orders ( id )", "DROP INDEX IF EXISTS users ON orders", "DROP TABLE IF EXISTS orders , shop . x , users CASCADE",
		"RENAME TABLE a TO b , c TO orders", "TRUNCATE TABLE orders", "ANALYZE LOCAL TABLE orders , x",
		"SHOW FULL COLUMNS FROM shop . orders FROM shop LIKE 'a'", "SHOW TABLES FROM shop LIKE 'a'", "DESCRIBE shop . orders id",
		"SELECT * FROM information_schema . TABLES AS t WHERE ( t . TABLE_NAME IN ( ? , 'a' ) AND TABLE_SCHEMA = ( SELECT DATABASE ( ) ) )",
	} {
		words := strings.Fields(seed)
		for n := range words {
			f.Add(strings.Join(words[:n+1], " "))
		}
	}
	f.Fuzz(func(t *testing.T, sql string) {
		s := sqltext.Scan(sql, env.Names)
		send := func(*sqltext.Statement) exec.Node { return &truncate{} }
		_, _ = introspect.Plan(env, s, send) // a refusal is as good as a plan
		node, _ := Plan(env, s, send)
		var d *definition
		switch node := node.(type) {
		case *create:
			d = node.definition
		case *alter:
			d = node.definition
			node.readsClock()
			for _, c := range node.changed {
				node.typeOf(c)
			}
		default:
			return
		}
		at := site{Shard: d.subject.table.Shards[0], names: schema.NewNames(l)}
		require.LessOrEqual(t, len(sqltext.Scan(d.template.render(at), env.Names).Tokens), len(s.Tokens), "a name adds no token")
	})
}
