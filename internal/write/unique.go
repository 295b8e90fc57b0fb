package write

import (
	"context"
	"database/sql/driver"
	"slices"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// A loose unique index is enforced by writing first, and then looking for the
// values on the other shards. Of two writers, at least one thus finds the
// other's row, committed or not.
//
// The look is a locking read that does not wait, outside the transaction. Its
// gap locks end with it; kept until the commit, they would make unrelated
// inserts deadlock across sources. A shard that shows a row or a lock is a
// suspect, and only suspects are read again inside the transaction.

const (
	// probePatience bounds a probe, which can queue behind DDL that waits for its
	// own caller's transaction.
	probePatience = 2 * time.Second
	// listLength is the most tuples in one IN list of the driver's.
	listLength = 2000
)

// claim is values of one unique index that rows hold, or will.
type claim struct {
	index   uniqueIndex
	columns []*schema.Column
	tuples  []sqltext.Expr
	// homes holds the shard of each tuple's row.
	homes []int
}

type claims []claim

// lookup returns the query for a row of a shard that holds one of the tuples.
func (c *claim) lookup(t *table, shard int, what string, tuples []sqltext.Expr, lock string) sqltext.Expr {
	from := t.physical(shard)
	// A scan would meet the locks of other rows.
	if c.index.Name != "" && c.index.Visible && slices.ContainsFunc(t.Def.Indexes, func(i schema.Index) bool { return i.Name == c.index.Name }) {
		from += " FORCE INDEX (" + sqltext.Quote(c.index.Name) + ")"
	}
	return among(c.columns, tuples).Wrap("SELECT "+what+" FROM "+from+" WHERE ", " LIMIT 1"+lock)
}

// strangers returns the queries for rows of a shard that hold the values of rows elsewhere.
func (c *claim) strangers(t *table, shard int, lock string) []sqltext.Expr {
	var foreign []sqltext.Expr
	for i, home := range c.homes {
		if home != shard {
			foreign = append(foreign, c.tuples[i])
		}
	}
	var queries []sqltext.Expr
	for chunk := range slices.Chunk(foreign, listLength) {
		queries = append(queries, c.lookup(t, shard, "CONCAT_WS('-', "+columnList(c.columns)+")", chunk, lock))
	}
	return queries
}

func (t *table) shareLock() string {
	if t.settings.MariaDB {
		return " LOCK IN SHARE MODE"
	}
	return " FOR SHARE"
}

func (cs claims) probesOf(call *run.Call, t *table, shard int) []run.Target {
	var targets []run.Target
	for i := range cs {
		for _, e := range cs[i].strangers(t, shard, t.shareLock()+" NOWAIT") {
			targets = append(targets, t.target(call, shard, e))
		}
	}
	return targets
}

func (cs claims) probes(call *run.Call, t *table) []run.Target {
	var targets []run.Target
	for _, shard := range t.shardsInOrder() {
		targets = append(targets, cs.probesOf(call, t, shard)...)
	}
	return targets
}

// suspects returns, in the order of their sources, the shards that may hold the
// values of a row on another. A shard that cannot be probed is among them.
func (cs claims) suspects(ctx context.Context, call *run.Call, t *table) []int {
	if len(cs) == 0 {
		return nil
	}
	call.Cost.Rounds.Add(1)
	bySource := map[int][]int{}
	for shard, at := range t.Shards {
		bySource[at.Source] = append(bySource[at.Source], shard)
	}
	cleared := make([]bool, len(t.Shards))
	var group sync.WaitGroup
	for source, shards := range bySource {
		group.Go(func() {
			for _, shard := range shards {
				cleared[shard] = cs.probe(ctx, call, t, source, shard)
			}
		})
	}
	group.Wait()
	return slices.DeleteFunc(t.shardsInOrder(), func(shard int) bool { return cleared[shard] })
}

func (cs claims) probe(ctx context.Context, call *run.Call, t *table, source, shard int) (cleared bool) {
	targets := cs.probesOf(call, t, shard)
	if len(targets) == 0 {
		return true
	}
	// A reserved connection has none of the session's settings.
	if plain, err := call.Session.Cluster().Settings(ctx, source); err != nil || plain.Key != t.settings.Key && !cs.numeric() {
		return false
	}
	found := false
	err := call.Session.Reserve(ctx, source, func(conn *backend.Conn) error {
		bounded, cancel := context.WithTimeout(ctx, probePatience)
		defer cancel()
		for i := 0; i < len(targets) && !found; i++ {
			rows, err := call.QueryOn(bounded, conn, targets[i])
			if err == nil {
				err = run.Each(rows, func([]driver.Value) error { found = true; return nil })
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return err == nil && !found
}

// numeric reports whether the values mean the same under all settings.
func (cs claims) numeric() bool {
	return !slices.ContainsFunc(cs, func(c claim) bool {
		return slices.ContainsFunc(c.columns, func(column *schema.Column) bool { return formOf(column) != numberForm })
	})
}

// enforce returns MySQL's error if another shard holds a claimed value. It is
// called after the write, and does not wait for locks.
func (cs claims) enforce(ctx context.Context, call *run.Call, t *table) error {
	for _, shard := range cs.suspects(ctx, call, t) {
		for i := range cs {
			for _, e := range cs[i].strangers(t, shard, t.shareLock()+" NOWAIT") {
				rows, err := read(ctx, call, t.target(call, shard, e))
				if err != nil {
					return err
				}
				if len(rows) > 0 {
					return t.duplicateError(cs[i].index, rows[0][0])
				}
			}
		}
	}
	return nil
}

func (t *table) duplicateError(index uniqueIndex, entry driver.Value) error {
	key := index.Name
	if !t.settings.MariaDB {
		key = t.Name + "." + key
	}
	return serverError(errDuplicateKey, "23000", "Duplicate entry '%s' for key '%s'", entry, key)
}
