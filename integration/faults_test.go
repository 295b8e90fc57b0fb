package integration

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

const (
	allParcels  = "SELECT * FROM parcels ORDER BY weight, id"
	parcelsPage = allParcels + " LIMIT 900 OFFSET 1000"
)

var linkFaults = []testlink.Fault{testlink.Cut, testlink.Stall, testlink.Slow}

// openWithReadTimeout opens the depot with the readTimeout that ends a stall.
// Nothing else can reach it, however slow the machine.
func (d *depot) openWithReadTimeout(t *testing.T) *sql.DB {
	t.Helper()
	config := d.config(t, testkit.Access{Params: "readTimeout=300ms"})
	for i, proxy := range d.proxies {
		network := testserver.UniqueName()
		mysql.RegisterDialContext(network, proxy.Dial)
		t.Cleanup(func() { mysql.DeregisterDialContext(network) })
		source := &config.Topology.Sources[i]
		source.DSN = strings.Replace(source.DSN, "@tcp(", "@"+network+"(", 1)
	}
	return openConfig(t, config)
}

func requireBlames(t *testing.T, err error, source string) {
	t.Helper()
	var lost *shardmysql.SourceError
	require.ErrorAs(t, err, &lost)
	require.Equal(t, source, lost.Source, "%v", err)
	require.NotContains(t, err.Error(), testkit.Password)
}

func TestBrokenLinkGivesTheWholeAnswerOrNamesTheSource(t *testing.T) {
	t.Parallel()
	for _, fault := range linkFaults {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			d := newDepot(t, testkit.Shared(t, depotSpec))
			db, b := d.openWithReadTimeout(t), d.proxies[1]
			for _, c := range []struct {
				query  string
				moment *testlink.Moment // nil: before the first connection
			}{
				{parcelsPage, nil},
				{allParcels, &testlink.Moment{Command: "parcels_3` AS", Delivered: true, Reply: 100_000}},
				{allParcels + " LIMIT 400", &testlink.Moment{Command: "parcels_1` AS", Delivered: true, Reply: 5000}},
				{"SELECT label, SUM(weight) FROM parcels GROUP BY label ORDER BY label", &testlink.Moment{Command: "GROUP BY", Delivered: true, Reply: 50_000}},
			} {
				if c.moment == nil {
					b.Set(fault)
				} else {
					b.SetAt(*c.moment, fault)
				}
				if err := answers(t.Context(), db, d.oracle, c.query); fault == testlink.Slow {
					require.NoError(t, err)
				} else {
					requireBlames(t, err, "b")
				}
				require.Equal(t, fault, b.State(), "the moment came: %s", c.query)
				soon(t, func() error {
					return answers(t.Context(), db, d.oracle, "SELECT * FROM parcels WHERE id IN (4, 6) ORDER BY label")
				})
				b.Set(testlink.Healthy)
				soon(t, func() error { return answers(t.Context(), db, d.oracle, c.query) })
			}
		})
	}
}

func TestBrokenLinkNeverTearsOrRepeatsAWrite(t *testing.T) {
	t.Parallel()
	type write struct {
		name   string
		bins   []int
		moment testlink.Moment
		source int
	}
	writes := []write{
		{"one row, answer lost", []int{1}, testlink.Moment{Command: "stock + 1", Delivered: true}, 1},
		{"two sources, before the write", []int{2, 3}, testlink.Moment{Command: "stock + 1"}, 1},
		{"two sources, answer lost", []int{4, 5}, testlink.Moment{Command: "stock + 1", Delivered: true}, 1},
		{"prepared, answer lost", []int{6, 7}, testlink.Moment{Command: "XA PREPARE", Delivered: true}, 1},
		{"decided, answer lost", []int{8, 9}, testlink.Moment{Command: "\x03COMMIT", Delivered: true}, 0},
		{"before the branch's commit", []int{10, 11}, testlink.Moment{Command: "XA COMMIT"}, 1},
	}
	for _, fault := range linkFaults {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			d := newDepot(t, testkit.New(t, depotSpec))
			db := d.openWithReadTimeout(t)
			outcomes := make([]error, len(writes))
			for i, w := range writes {
				soon(t, func() error { return answers(t.Context(), db, d.oracle, "SELECT COUNT(*) FROM bins") })
				proxy := d.proxies[w.source]
				proxy.SetAt(w.moment, fault)
				_, outcomes[i] = db.Exec(fmt.Sprintf("UPDATE bins SET stock = stock + 1 WHERE id IN (%d, %d)", w.bins[0], w.bins[len(w.bins)-1]))
				require.Equal(t, fault, proxy.State(), "the moment came: %s: %v", w.name, outcomes[i])
				proxy.Set(testlink.Healthy)
			}
			soon(t, func() error { return preparedBranches(t.Context(), d.Fixture) })

			for i, w := range writes {
				var stocks []int
				for _, bin := range w.bins {
					var stock int
					require.NoError(t, d.Server.Root.QueryRow("SELECT stock FROM "+d.Shards("bins")[bin%2]+" WHERE id = ? FOR UPDATE", bin).Scan(&stock))
					stocks = append(stocks, stock)
				}
				err := outcomes[i]
				require.Equal(t, stocks[0], stocks[len(stocks)-1], "%s is torn", w.name)
				require.LessOrEqual(t, stocks[0], 1, "%s is repeated", w.name)
				switch _, inDoubt := errors.AsType[*shardmysql.InDoubtError](err); {
				case err == nil || fault == testlink.Slow:
					require.NoError(t, err, w.name)
					require.Equal(t, 1, stocks[0], w.name)
				case inDoubt || len(w.bins) == 1:
					requireBlames(t, err, testkit.SourceName(w.source))
				default:
					requireBlames(t, err, testkit.SourceName(w.source))
					require.Zero(t, stocks[0], "%s failed with %v", w.name, err)
				}
			}
		})
	}
}

// No timeout is set, so a query that waited for the broken source would not end.
func TestProgramStartsWhileASourceIsDown(t *testing.T) {
	t.Parallel()
	d := newDepot(t, testkit.New(t, depotSpec))
	for _, fault := range []testlink.Fault{testlink.Cut, testlink.Stall} {
		for down, proxy := range d.proxies {
			proxy.Set(fault)
			db := d.open(t, testkit.Access{Options: "waitTimeout=10m"})
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			healthy := 1 - down
			require.NoError(t, answers(ctx, db, d.oracle, "SELECT * FROM parcels WHERE id = ?", healthy), "%s %d", fault, down)
			require.NoError(t, answers(ctx, db, d.oracle, "SELECT id FROM parcels WHERE id IN (?, ?) ORDER BY label LIMIT 1, 1", healthy, healthy+2))
			_, err := db.ExecContext(ctx, "UPDATE bins SET stock = stock + 1 WHERE id = ?", healthy)
			require.NoError(t, err)
			if fault == testlink.Cut {
				requireBlames(t, answers(ctx, db, d.oracle, parcelsPage), testkit.SourceName(down))
			}
			cancel()
			proxy.Set(testlink.Healthy)
			soon(t, func() error { return answers(t.Context(), db, d.oracle, parcelsPage) })
		}
	}
}

// With no readTimeout, a deadline is all that ends the wait for a silent source.
func TestDeadlineNamesTheSilentSource(t *testing.T) {
	t.Parallel()
	d := newDepot(t, testkit.Shared(t, depotSpec))
	db := d.open(t, testkit.Access{})
	// A deadline may also pass before the silence is met, so it is lengthened until it does not.
	blames := func(source, query string) {
		t.Helper()
		timeout := 50 * time.Millisecond
		soon(t, func() error {
			timeout *= 2
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			err := testkit.Query(ctx, db, query).Err
			require.ErrorIs(t, err, context.DeadlineExceeded)
			if silent, ok := errors.AsType[*shardmysql.SourceError](err); !ok || silent.Source != source {
				return err
			}
			return nil
		})
	}
	d.proxies[1].Set(testlink.Stall)
	blames("b", parcelsPage) // before its first connection
	d.proxies[1].Set(testlink.Healthy)
	for _, query := range []string{allParcels, parcelsPage, "SELECT COUNT(*) FROM parcels", "SELECT * FROM bins WHERE id = 2"} {
		require.NoError(t, answers(t.Context(), db, d.oracle, query))
		d.proxies[0].Set(testlink.Stall)
		blames("a", query)
		d.proxies[0].Set(testlink.Healthy)
	}
}

func TestCommitOnAStalledLinkEndsWithItsContext(t *testing.T) {
	t.Parallel()
	d := newDepot(t, testkit.New(t, depotSpec))
	db := d.open(t, testkit.Access{Options: "waitTimeout=10m"})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tx, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	_, err = tx.Exec("UPDATE bins SET stock = 1 WHERE id = 1")
	require.NoError(t, err)

	d.proxies[1].SetAt(testlink.Moment{Command: "COMMIT", Delivered: true}, testlink.Stall)
	committed := make(chan error, 1)
	go func() { committed <- tx.Commit() }()
	require.Eventually(t, func() bool { return d.proxies[1].State() == testlink.Stall }, patience, time.Millisecond)
	cancel()
	select {
	case err := <-committed:
		var inDoubt *shardmysql.InDoubtError
		require.ErrorAs(t, err, &inDoubt)
		require.Equal(t, "b", inDoubt.Source)
	case <-time.After(patience):
		t.Error("Commit outlives its context")
	}
	d.proxies[1].Set(testlink.Healthy)
}

func TestIdleConnectionsMayTimeOut(t *testing.T) {
	t.Parallel()
	f := testkit.New(t, depotSpec)
	// Connections that are made once the test holds a lock have no short timeout.
	timeout := url.QueryEscape("IF(IS_FREE_LOCK('" + f.Oracle + "'), 1, 600)")
	p := f.Open(t, testkit.Access{Params: "wait_timeout=" + timeout, Options: "commit=single&maxConns=20"}) // no census keeps one busy
	db, oracle := p.DB, f.Server.Connect(t, f.Oracle)
	soon(t, func() error { return answers(t.Context(), db, oracle, parcelsPage) })
	var tx *sql.Tx
	soon(t, func() (err error) {
		tx, err = db.Begin()
		require.NoError(t, err)
		if _, err = tx.Exec("UPDATE bins SET stock = 1 WHERE id = 1"); err != nil {
			require.NoError(t, tx.Rollback())
		}
		return err
	})

	awaitProcesses(t, f, "TRUE", 0)
	_, err := oracle.Exec("DO GET_LOCK(DATABASE(), 0)")
	require.NoError(t, err)
	require.NoError(t, answers(t.Context(), db, oracle, parcelsPage), "a pooled connection is replaced")
	_, err = tx.Exec("UPDATE bins SET stock = 1 WHERE id = 3")
	requireBlames(t, err, "b")
	require.ErrorAs(t, tx.Commit(), new(*shardmysql.AbortedError))
	f.CheckTables(t, "bins")
}

func TestOneServersTroubleNamesItsShard(t *testing.T) {
	t.Parallel()
	f := testkit.Shared(t, depotSpec)
	db := f.Open(t, testkit.Access{}).DB
	const slow = "SELECT id, label FROM parcels WHERE id <> 3001 OR id = 3001 AND SLEEP(600 + id) = 0 ORDER BY id"
	done := make(chan testkit.Result, 1)
	go func() { done <- testkit.Query(t.Context(), db, slow) }()
	var victim int
	soon(t, func() error {
		return f.Server.Root.QueryRow("SELECT ID FROM information_schema.PROCESSLIST WHERE USER = ? AND STATE = 'User sleep' AND INFO LIKE '%600 + id%'", f.User).Scan(&victim)
	})
	_, err := f.Server.Root.Exec(fmt.Sprint("KILL QUERY ", victim))
	require.NoError(t, err)

	err = (<-done).Err
	require.IsType(t, &mysql.MySQLError{}, err)
	require.EqualValues(t, 1317, testkit.ErrorNumber(err))
	require.ErrorContains(t, err, "shard b.parcels_1")
}

func checkRestart(t *testing.T, f *testkit.Fixture, db, oracle *sql.DB) {
	t.Helper()
	require.NoError(t, answers(t.Context(), db, oracle, parcelsPage))
	tx, err := db.Begin()
	require.NoError(t, err)
	_, err = tx.Exec("UPDATE bins SET stock = 1000 WHERE id IN (0, 1)")
	require.NoError(t, err)

	require.NoError(t, f.Server.Kill(t.Context()))
	down := answers(t.Context(), db, oracle, "SELECT * FROM parcels WHERE id = 1")
	require.NoError(t, f.Server.Restart(t.Context()))
	requireBlames(t, down, "b")

	require.ErrorAs(t, tx.Commit(), new(*shardmysql.SourceError))
	require.NoError(t, answers(t.Context(), db, oracle, parcelsPage), "the first query after a restart works")
	f.CheckTables(t, "bins")
}
