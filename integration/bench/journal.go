package main

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
)

const (
	saturatingWriters = 8
	// idRange is the room that a workload has for its ids. Each starts above the one before.
	idRange = 100_000_000
	// sealedEnough is how many images may wait in a journal: the driver seals no fewer at once.
	sealedEnough = 64
)

// insertStage is three new copies of the table: with a journal, without, and unsharded.
var insertStage = &stage{
	enter:   func(ctx context.Context, s *suite, sc *scene) error { return s.fillCopies(ctx, sc, s.server) },
	measure: (*suite).measureInserts,
}

func (c config) journalWorkloads() []workload {
	inserts := func(name string, op operation, limit float64) workload {
		return workload{name: name, stage: insertStage, operation: op, unjournaled: true, targets: []target{{ours, unjournaled, limit}}}
	}
	writers := inserts("journal-writers", c.saturate(3*idRange), noLimit)
	writers.rowsPerRun = c.saturatingRows()
	return []workload{
		inserts("journal-insert", insert(idRange, 1), 1.3),
		inserts("journal-bulk", insert(2*idRange, insertBatch), noLimit),
		writers,
		{name: "journal-binlog", stage: binlogStage, unjournaled: true},
	}
}

// fillCopies makes the copies. They get half of the rows, or enough for every journal
// to be pruned from then on, as in a program that has run for long.
func (s *suite) fillCopies(ctx context.Context, sc *scene, server *testserver.Server) (err error) {
	for _, f := range []**testkit.Fixture{&sc.fixture, &sc.bare} {
		built, err := testkit.Build(ctx, server, sc.spec.Empty())
		if err != nil {
			return err
		}
		*f = built
		sc.onLeaving(built.Close)
	}
	if err := sc.fixture.InstallJournals(ctx, testkit.Access{Topology: sc.spec.JournaledTopology()}); err != nil {
		return err
	}
	contenders, err := s.contendersFor(sc, workload{stage: sc.stage, unjournaled: true})
	if err != nil {
		return err
	}
	statements := min(s.rows/2, s.shards*(journal.Kept+2*journal.BatchImages)) / insertBatch
	group, ctx := errgroup.WithContext(ctx)
	for _, con := range contenders {
		group.Go(func() error {
			if err := con.reopen(ctx); err != nil {
				return err
			}
			defer con.db.Close()
			if _, err := insertMany(ctx, &con, s.rows, statements, insertBatch, 1); err != nil || con.name != ours {
				return err
			}
			return sc.awaitSealed(ctx)
		})
	}
	return group.Wait()
}

// images is what the journals of a table have recorded.
type images struct {
	all, unsealed int
	// due says that some journal has a batch to seal, and pruning that some journal is full.
	due, pruning bool
}

func (sc *scene) images(ctx context.Context) (i images, err error) {
	access := testkit.Access{Topology: sc.spec.JournaledTopology()}
	err = sc.fixture.EachSourceJournals(ctx, access, func(conn *backend.Conn, wanted journal.Wanted) error {
		for _, spec := range wanted {
			rows, err := conn.QueryText(ctx, fmt.Sprintf("SELECT (SELECT MAX(%[1]s) FROM %[2]s WHERE %[1]s < %[3]d), (SELECT COUNT(*) FROM %[2]s WHERE %[1]s = %[3]d) LIMIT 1",
				journal.Batch, spec.Name, int64(journal.Unsealed)))
			if err != nil {
				return err
			}
			var (
				marker   journal.Marker
				unsealed int
			)
			if _, err := fmt.Sscan(strings.Join(rows[0], " "), &marker, &unsealed); err != nil {
				return err
			}
			i.all, i.unsealed = i.all+int(marker.Images())+unsealed, i.unsealed+unsealed
			i.due, i.pruning = i.due || unsealed >= sealedEnough, i.pruning || marker.Images() > journal.Kept
		}
		return nil
	})
	return i, err
}

// awaitSealed needs an open pool with the journal.
func (sc *scene) awaitSealed(ctx context.Context) error {
	return await(ctx, "the driver has sealed the journals", func() (bool, error) {
		i, err := sc.images(ctx)
		return !i.due, err
	})
}

func (s *suite) measureInserts(ctx context.Context, sc *scene, o *outcome) error {
	if err := s.measure(ctx, *o); err != nil {
		return err
	}
	i, err := sc.checkCopies(ctx, o)
	if err != nil || o.rowsPerRun == 0 {
		return err
	}
	var rates []string
	for _, l := range o.lanes {
		rates = append(rates, l.name+" "+testkit.Thousands(int(float64(o.rowsPerRun)/l.median().Seconds())))
	}
	o.note("single-row inserts a second from %d writers: %s. %s images were left to seal. %s",
		saturatingWriters, strings.Join(rates, ", "), testkit.Thousands(i.unsealed), i.pruningNote())
	return nil
}

// checkCopies fails unless all hold the same rows, and the journals have recorded each of them.
func (sc *scene) checkCopies(ctx context.Context, o *outcome) (images, error) {
	i, err := sc.images(ctx)
	if err != nil {
		return i, err
	}
	return i, o.compare(0, func(l *lane) (answer, error) {
		got, err := export().run(ctx, &l.con, 0)
		if err == nil && l.name == ours && got.rows != int64(i.all) {
			err = fmt.Errorf("the journals recorded %d of %d inserts", i.all, got.rows)
		}
		return got, err
	})
}

func (i images) pruningNote() string {
	if i.pruning {
		return "Sealing and pruning are included."
	}
	return "Sealing is included, but pruning needs more -rows."
}

func (c config) saturatingRows() int { return min(c.rows/50, 20_000) }

// saturate inserts single rows as fast as several writers can. The pool works only
// during the run, so that the sealer neither rests then nor slows another contender.
func (c config) saturate(after int) operation {
	rows := c.saturatingRows()
	return operation{
		before: func(ctx context.Context, con *contender, _ int) error { return con.reopen(ctx) },
		run: func(ctx context.Context, con *contender, n int) (answer, error) {
			return insertMany(ctx, con, after+n*rows, rows, 1, saturatingWriters)
		},
		after: (*contender).open,
	}
}

// insertMany has writers share statements that each add size orders, with ids above after.
func insertMany(ctx context.Context, con *contender, after, statements, size, writers int) (answer, error) {
	group, ctx := errgroup.WithContext(ctx)
	for writer := range writers {
		op := insert(after, size)
		group.Go(func() (err error) {
			for n := writer; n < statements && err == nil; n += writers {
				if err = op.before(ctx, con, n); err == nil {
					_, err = op.run(ctx, con, n)
				}
			}
			return err
		})
	}
	return answer{rows: int64(statements * size)}, group.Wait()
}
