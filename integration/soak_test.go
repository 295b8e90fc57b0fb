package integration

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/redismarks"
	"github.com/shardmysql/shardmysql/topology"
)

// soak is mixed work on a depot whose links keep breaking.
type soak struct {
	*depot
	t  *testing.T
	db *sql.DB

	// oracleUp is held to use the oracle, which shares the server that is restarted.
	oracleUp sync.RWMutex

	reads, commits, failures, unsure, faults, restarts atomic.Int64
}

// restartInterval is the time for which the server runs between crashes. A
// shorter soak has none, and needs no server of its own.
const restartInterval = 20 * time.Second

// TestSoak runs for SHARDMYSQL_TEST_SOAK, which make soak sets to five minutes.
// Afterwards nothing of the driver may remain, in the process or on the server.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SHARDMYSQL_TEST_SOAK"), "4s"))
	require.NoError(t, err)
	var server *testserver.Server
	if length > restartInterval {
		server = testserver.Private(t, "--innodb-flush-log-at-trx-commit=1")
	} else {
		server = testserver.Shared(t)
	}
	s := &soak{depot: newDepot(t, testkit.NewOn(t, server, depotSpec)), t: t}
	store := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
	config := s.config(t, testkit.Access{Options: "maxConns=40&fanoutConns=8&staleness=1s", Params: "readTimeout=5s&innodb_lock_wait_timeout=2"})
	config.MarkStore = redismarks.New(store)
	parcels := config.Topology.Tables["parcels"]
	parcels.Marks = []topology.Mark{{Order: "label, id", Refresh: time.Second}}
	config.Topology.Tables["parcels"] = parcels

	before := goleak.IgnoreCurrent()
	s.db = openConfig(t, config)
	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	var workers sync.WaitGroup
	workers.Go(func() { s.breakLinks(ctx, rand.New(rand.NewPCG(0, 0))) })
	if length > restartInterval {
		workers.Go(func() { s.restartServer(ctx) })
	}
	for worker := range 8 {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(worker)))
			for step := 0; s.goesOn(ctx); step++ {
				if worker < 3 {
					s.write(random, worker, step)
				} else {
					s.read(random)
				}
			}
		})
	}
	heaps := sampleHeap(ctx, length/20)
	workers.Wait()

	soon(t, func() error { return preparedBranches(t.Context(), s.Fixture) })
	s.CheckTables(t, "bins", "moves")
	soon(t, func() error { return answers(t.Context(), s.db, s.oracle, parcelsPage) })
	require.NoError(t, errors.Join(shift(t.Context(), s.db, 98), s.db.Close(), store.Close(), s.oracle.Close()))
	require.NoError(t, preparedBranches(t.Context(), s.Fixture))
	awaitProcesses(t, s.Fixture, "TRUE", 0)
	s.Server.Root.SetMaxIdleConns(0) // each connection has a goroutine
	defer s.Server.Root.SetMaxIdleConns(2)
	soon(t, func() error {
		return goleak.Find(before, goleak.IgnoreAnyFunction("os/exec.(*Cmd).Wait")) // for the restarted server
	})

	// The least of a quarter leaves out what the work in flight holds.
	quarter := max(len(heaps)/4, 1)
	early, late := slices.Min(heaps[min(quarter, len(heaps)-quarter):][:quarter]), slices.Min(heaps[len(heaps)-quarter:])
	t.Logf("%v: %d reads equal to the oracle's, %d commits, %d faults, %d restarts, %d failed calls, %d commits in doubt; live heap %d KiB in the second quarter, %d KiB in the last",
		length, s.reads.Load(), s.commits.Load(), s.faults.Load(), s.restarts.Load(), s.failures.Load(), s.unsure.Load(), early>>10, late>>10)
	require.Positive(t, s.reads.Load())
	require.Positive(t, s.commits.Load())
	require.Positive(t, s.faults.Load())
	require.Less(t, late, early+8<<20, "the heap grows")
}

// goesOn lets a short soak on a slow machine outlast its faults, until some work has succeeded.
func (s *soak) goesOn(ctx context.Context) bool {
	end, _ := ctx.Deadline()
	fruitless := s.reads.Load() == 0 || s.commits.Load() == 0
	return !s.t.Failed() && (ctx.Err() == nil || fruitless && time.Since(end) < patience)
}

func sampleHeap(ctx context.Context, interval time.Duration) (heaps []uint64) {
	for {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		heaps = append(heaps, stats.HeapAlloc)
		select {
		case <-ctx.Done():
			return heaps
		case <-time.After(interval):
		}
	}
}

// breakLinks breaks one source's network about twice a second: at once, or at a step of a commit.
func (s *soak) breakLinks(ctx context.Context, random *rand.Rand) {
	commands := []string{"", "", "XA PREPARE", "\x03COMMIT", "XA COMMIT"}
	for ctx.Err() == nil {
		time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond)
		proxy, fault := s.proxies[random.IntN(2)], linkFaults[random.IntN(len(linkFaults))]
		if command := commands[random.IntN(len(commands))]; command == "" {
			proxy.Set(fault)
		} else {
			proxy.SetAt(testlink.Moment{Command: command, Delivered: random.IntN(2) == 0}, fault)
		}
		time.Sleep(time.Duration(50+random.IntN(300)) * time.Millisecond)
		if proxy.State() == fault {
			s.faults.Add(1)
		}
		proxy.Set(testlink.Healthy)
	}
	for _, proxy := range s.proxies {
		proxy.Set(testlink.Cut) // drops a fault that is still counting down
		s.faults.Add(1)
		proxy.Set(testlink.Healthy)
	}
}

// restartServer crashes the server under the driver's work, again and again.
func (s *soak) restartServer(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartInterval):
		}
		s.oracleUp.Lock()
		assert.NoError(s.t, s.Server.Restart(s.t.Context()))
		s.oracleUp.Unlock()
		s.restarts.Add(1)
	}
}

// excused reports whether a call failed, and fails the test unless a fault explains it.
func (s *soak) excused(err error) bool {
	if err == nil {
		return false
	}
	s.failures.Add(1)
	_, lost := errors.AsType[*shardmysql.SourceError](err)
	const lockWait, deadlock = 1205, 1213
	if number := testkit.ErrorNumber(err); !lost && !errors.Is(err, context.DeadlineExceeded) && number != lockWait && number != deadlock {
		s.t.Errorf("%T: %v", err, err)
	}
	time.Sleep(20 * time.Millisecond)
	return true
}

var soakReads = []string{
	"SELECT * FROM parcels WHERE id = ?",
	"SELECT * FROM parcels ORDER BY weight DESC, id DESC LIMIT 20 OFFSET ?",
	"SELECT id FROM parcels ORDER BY label, id LIMIT 20 OFFSET ?",
	"SELECT id FROM parcels WHERE weight < ? ORDER BY id LIMIT 10 OFFSET 300",
	"SELECT COUNT(*) FROM parcels WHERE weight < ?",
	"SELECT weight % 7 AS w, COUNT(*), MAX(label) FROM parcels WHERE id > ? GROUP BY w ORDER BY w",
	"SELECT id, weight FROM parcels WHERE id > ? ORDER BY weight, id",
}

func (s *soak) read(random *rand.Rand) {
	query, arg := soakReads[random.IntN(len(soakReads))], random.IntN(depotParcels)
	timeout := patience
	if random.IntN(10) == 0 {
		timeout = time.Duration(random.IntN(20)) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if random.IntN(10) == 0 {
		s.excused(s.db.QueryRowContext(ctx, "SELECT label FROM parcels ORDER BY weight").Scan(new(string)))
	} else if got := testkit.Query(ctx, s.db, query, arg); !s.excused(got.Err) {
		s.oracleUp.RLock()
		defer s.oracleUp.RUnlock()
		assert.Empty(s.t, testkit.Diff(got, testkit.Query(s.t.Context(), s.oracle, query, arg)), "%s [%d]", query, arg)
		s.reads.Add(1)
	}
}

// write moves stock between two of the worker's bins, on both sources, and
// repeats that on the oracle if it took effect.
func (s *soak) write(random *rand.Rand, worker, step int) {
	from, amount := worker*20+random.IntN(10)*2, 1+random.IntN(9)
	transfer := func(db *sql.DB) error {
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // the first error is the cause
		if _, err := tx.Exec("UPDATE bins SET stock = stock + IF(id = ?, -?, ?) WHERE id IN (?, ?)", from, amount, amount, from, from+1); err != nil {
			return err
		}
		if _, err := tx.Exec("INSERT INTO moves VALUES (?, ?, ?), (?, ?, ?)", from, step, -amount, from+1, step, amount); err != nil {
			return err
		}
		return tx.Commit()
	}
	err := transfer(s.db)
	committed := !s.excused(err)
	if _, inDoubt := errors.AsType[*shardmysql.InDoubtError](err); inDoubt {
		s.unsure.Add(1)
		committed = s.tookEffect(from, step)
	}
	if committed {
		s.commits.Add(1)
		s.oracleUp.RLock()
		defer s.oracleUp.RUnlock()
		assert.NoError(s.t, transfer(s.oracle))
	}
}

// tookEffect does what the manual advises for a commit in doubt: it reads the rows, with a lock.
func (s *soak) tookEffect(from, step int) bool {
	for deadline := time.Now().Add(3 * patience); time.Now().Before(deadline); {
		got := testkit.Query(context.Background(), s.db, "SELECT bin FROM moves WHERE bin IN (?, ?) AND step = ? FOR UPDATE", from, from+1, step)
		if !s.excused(got.Err) {
			assert.NotEqual(s.t, 1, len(got.Rows), "a commit is torn")
			return len(got.Rows) > 0
		}
	}
	s.t.Errorf("the commit of step %d stays in doubt", step)
	return false
}
