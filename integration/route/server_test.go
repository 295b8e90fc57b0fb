package route_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/value"
	"github.com/shardmysql/shardmysql/internal/testroute"
	"github.com/shardmysql/shardmysql/topology"
)

var (
	seed   = flag.Uint64("route.seed", 1, "seed of the tests against a server")
	trials = flag.Int("route.trials", 120, "conditions, and rows, tried for each type of key")
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// A bench is one real table that holds the rows of all shards of a scenario.
type bench struct {
	scenario
	rng       *rand.Rand
	conn      *sql.Conn
	session   *value.Settings
	router    *route.Router
	column    schema.Column
	placement *topology.Placement
}

// onEachScenario runs a test with prepared and with interpolated arguments.
func onEachScenario(t *testing.T, test func(*testing.T, *bench)) {
	t.Helper()
	server := testserver.Shared(t)
	database := server.Database(t)
	for i, s := range scenarios() {
		if s.only != "" && server.MariaDB != (s.only == "MariaDB") {
			continue
		}
		for protocol, name := range []string{"prepared", "interpolated"} {
			t.Run(s.name+"/"+name, func(t *testing.T) {
				config := server.Config(database)
				config.InterpolateParams = name == "interpolated"
				b := newBench(t, s, config)
				b.rng = rand.New(rand.NewPCG(*seed, uint64(2*i+protocol)))
				b.session.MariaDB = server.MariaDB
				test(t, b)
			})
		}
	}
}

func newBench(t *testing.T, s scenario, config *mysql.Config) *bench {
	t.Helper()
	config.ParseTime = false
	connector, err := mysql.NewConnector(config)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	b := &bench{scenario: s, session: &value.Settings{ClientCharset: "utf8mb4", ConnectionCharset: "utf8mb4"}}
	b.conn, err = db.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.conn.Close()) })
	if s.zone != "" {
		b.exec(t, "SET time_zone = "+quoted(s.zone))
	}
	b.exec(t, "CREATE TEMPORARY TABLE t (n INT AUTO_INCREMENT PRIMARY KEY, k "+s.column+", KEY (k))")
	b.column = testroute.Column(s.column)
	table := topology.Table{Key: "k", Rule: s.rule, Shards: []string{fmt.Sprintf("a.t{0..%d}", s.shards-1)}}
	b.router = testroute.Router(t, table, config, b.column)
	b.placement, err = testroute.Topology(table).Placement("t")
	require.NoError(t, err)
	return b
}

func (b *bench) exec(t *testing.T, query string) {
	t.Helper()
	_, err := b.conn.ExecContext(t.Context(), query)
	require.NoError(t, err, query)
}

// find returns the shards of the rows that a query finds, by their stored keys.
// It leaves out rows that no shard could hold, and returns false if the server
// rejects the query.
func (b *bench) find(t *testing.T, rest string, args []driver.Value) (map[string]int, bool) {
	t.Helper()
	key := "k"
	if b.column.Type == "timestamp" {
		key = "UNIX_TIMESTAMP(k)"
	}
	rows, err := b.conn.QueryContext(t.Context(), "SELECT "+key+" FROM t "+rest, anys(args)...)
	if rejected(t, err) {
		return nil, false
	}
	defer rows.Close()
	found := map[string]int{}
	for rows.Next() {
		var stored sql.NullString
		require.NoError(t, rows.Scan(&stored))
		if shard, err := b.placement.ShardOf(b.typed(stored)); err == nil {
			found[stored.String], _ = strconv.Atoi(shard.Table[1:])
		}
	}
	return found, !rejected(t, rows.Err())
}

// typed returns a stored key as ShardOf takes it, or nil if it has no such form.
func (b *bench) typed(stored sql.NullString) driver.Value {
	switch s := stored.String; {
	case !stored.Valid:
	case b.rule.Hash != "":
		return s
	case b.column.Type == "timestamp":
		since, _ := time.ParseDuration(s + "s")
		return time.Unix(0, 0).Add(since)
	case strings.HasPrefix(b.column.Type, "date"):
		zone, _ := time.LoadLocation(b.rule.Zone)
		if at, err := time.ParseInLocation(time.DateTime, s+" 00:00:00"[min(len(s)-10, 9):], zone); err == nil {
			return at
		}
	default:
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(s, 10, 64); err == nil {
			return n
		}
	}
	return nil
}

func anys(args []driver.Value) []any {
	out := make([]any, len(args))
	for i, arg := range args {
		out[i] = arg
	}
	return out
}

func rejected(t *testing.T, err error) bool {
	t.Helper()
	if _, fromServer := errors.AsType[*mysql.MySQLError](err); !fromServer {
		require.NoError(t, err)
	}
	return err != nil
}

func (b *bench) condition(depth int) (string, []driver.Value) {
	var args []driver.Value
	forms := []string{
		"k = C", "k = C", "C = k", "k <=> C", "k < C", "k <= C", "k > C", "k >= C", "C < k", "C >= k", "k <> C",
		"k IN (C)", "k IN (C, C)", "k IN (C, C, C)", "k NOT IN (C, C)", "k BETWEEN C AND C", "k NOT BETWEEN C AND C", "k > C AND k < C",
		"(k, 1) = (C, 1)", "(1, k) IN ((1, C), (1, C))", "(k, n) > (C, 0)", "(k, n) <= (C, 1000)",
	}
	if depth > 0 {
		forms = append(forms, "(X) AND (X)", "(X) OR (X)", "(X) OR (X) OR (X)", "NOT (X)")
	}
	form := pick(b.rng, forms...)
	var text strings.Builder
	for _, c := range form {
		part, more := string(c), []driver.Value(nil)
		switch c {
		case 'C':
			part, more = b.constant(b.rng)
		case 'X':
			part, more = b.condition(depth - 1)
		}
		text.WriteString(part)
		args = append(args, more...)
	}
	return text.String(), args
}

func TestNoMatchingRowLiesOutsideTheRoutedShards(t *testing.T) {
	onEachScenario(t, func(t *testing.T, b *bench) {
		b.exec(t, "INSERT IGNORE INTO t (k) VALUES ("+strings.Join(b.rows, "), (")+")")
		proved := 0
		for range *trials {
			condition, args := b.condition(1)
			shards := testroute.Compile(t, b.router, condition).Shards(args, b.zone)
			if len(shards) == b.shards {
				continue
			}
			accesses := []string{"IGNORE", "FORCE"}
			if strings.Contains(condition, ") AND (") {
				// Given k = a AND k < b, MySQL may look up a rounded but test a < b, and so
				// return a row that it does not itself hold to match.
				accesses = accesses[:1]
			}
			for _, access := range accesses {
				found, _ := b.find(t, access+" INDEX (k) WHERE "+condition, args)
				for key, shard := range found {
					if !assert.Contains(t, shards, shard, "%s INDEX: %s %#v matches %q", access, condition, args, key) {
						break
					}
				}
				proved += min(len(found), 1)
			}
		}
		assert.Positive(t, proved, "no condition both matched rows and left out shards")
	})
}

func TestAPlacedRowIsStoredWithAKeyOfItsShard(t *testing.T) {
	onEachScenario(t, func(t *testing.T, b *bench) {
		otherRounding := "TIME_TRUNCATE_FRACTIONAL"
		if b.session.MariaDB {
			otherRounding = "TIME_ROUND_FRACTIONAL"
		}
		placed := 0
		for _, b.session.SQLMode = range []string{"", "STRICT_ALL_TABLES", otherRounding} {
			b.exec(t, "SET sql_mode = "+quoted(b.session.SQLMode))
			for range *trials / 6 {
				value, args := b.constant(b.rng)
				router := pick(b.rng, b.router, b.router.For(b.session))
				shard, err := router.Place(testroute.Expressions(t, value), args, b.zone)
				if err != nil {
					require.ErrorAs(t, err, new(*fault.RefusedError))
					continue
				}
				if _, err := b.conn.ExecContext(t.Context(), "INSERT INTO t (k) VALUES ("+value+")", anys(args)...); rejected(t, err) {
					continue
				}
				found, _ := b.find(t, "WHERE n = LAST_INSERT_ID()", nil)
				assert.Len(t, found, 1, "%s %#v is stored as a key of no shard", value, args)
				for key, home := range found {
					assert.Equal(t, home, shard, "sql_mode %q: %s %#v is stored as %q", b.session.SQLMode, value, args, key)
					placed++
				}
			}
		}
		assert.Positive(t, placed)
	})
}
