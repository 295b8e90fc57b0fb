package deadlock

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// flag is the name of a named lock, of at most 64 characters. Processes of
// different versions must agree on these names.
type flag string

// turnFlag is held by the process that is choosing a victim.
const turnFlag flag = "shardmysql_deadlock_turn"

// stalledFlag says that a connection's transaction waits on another connection.
func stalledFlag(id uint64) flag { return flag(fmt.Sprintf("shardmysql_stalled_%x", id)) }

// linkFlag says on which.
func linkFlag(id uint64, waiter node) flag {
	return flag(fmt.Sprintf("shardmysql_link_%x_%x_%x", id, waiter.server.Fingerprint, waiter.id))
}

// place names a source to all processes, whatever their topologies call it.
type place uint64

func placeOf(server backend.Server, database string) place {
	return place(xxhash.Sum64String(fmt.Sprint(server.Fingerprint, "/", strings.ToLower(database))))
}

// edgeCopies is how many transactions can show one edge. Two tell none from one and from many.
const edgeCopies = 2

// edgeFlag says that a transaction holds locks on one source and waits on another.
func edgeFlag(held, awaited place, nth int) flag {
	return flag(fmt.Sprintf("shardmysql_edge_%x_%x_%d", held, awaited, nth))
}

// pauseFlag says that a transaction on a source has just been aborted.
func pauseFlag(p place) flag { return flag(fmt.Sprintf("shardmysql_pause_%x", p)) }

// The conditions that evaluate asks.
const (
	isUp     = "IS_USED_LOCK('%s') IS NOT NULL"
	raise    = "GET_LOCK('%s', 0) <=> 1"
	takeDown = "RELEASE_LOCK('%s') <=> 1"
)

// evaluate returns those of the flags for which a condition holds.
func evaluate(ctx context.Context, conn *backend.Conn, condition string, flags []flag) (map[flag]bool, error) {
	found := map[flag]bool{}
	for chunk := range slices.Chunk(flags, 500) {
		terms := make([]string, len(chunk))
		for i, f := range chunk {
			terms[i] = "IF(" + fmt.Sprintf(condition, f) + ", _binary'1', _binary'0')"
		}
		rows, err := conn.QueryText(ctx, "SELECT CONCAT("+strings.Join(terms, ", ")+") LIMIT 1")
		if err != nil {
			return nil, err
		}
		if len(rows) != 1 || len(rows[0][0]) != len(chunk) {
			return nil, fmt.Errorf("shardmysql: %q is no answer about %d named locks", rows, len(chunk))
		}
		for i, f := range chunk {
			if rows[0][0][i] == '1' {
				found[f] = true
			}
		}
	}
	return found, nil
}

// claim asks for one flag out of several, of which other processes may hold some.
type claim []flag

// board is the flags that one connection holds.
type board map[flag]bool

// show makes the board meet the claims as far as it can, and takes down all else.
func (b board) show(ctx context.Context, conn *backend.Conn, claims []claim) error {
	used := map[flag]bool{}
	// pick finds a flag of a claim that is not used yet, among those that the board has or lacks.
	pick := func(c claim, has bool) (flag, bool) {
		for _, f := range c {
			if b[f] == has && !used[f] {
				used[f] = true
				return f, true
			}
		}
		return "", false
	}
	unmet := slices.DeleteFunc(slices.Clone(claims), func(c claim) bool {
		_, met := pick(c, true)
		return met
	})
	unwanted := slices.DeleteFunc(slices.Collect(maps.Keys(b)), func(f flag) bool { return used[f] })
	if _, err := evaluate(ctx, conn, takeDown, unwanted); err != nil {
		return err
	}
	maps.DeleteFunc(b, func(f flag, _ bool) bool { return !used[f] })

	for len(unmet) > 0 {
		var tried []flag
		by := map[flag]claim{}
		for _, c := range unmet {
			if f, ok := pick(c, false); ok {
				tried, by[f] = append(tried, f), c
			}
		}
		raised, err := evaluate(ctx, conn, raise, tried)
		if err != nil {
			return err
		}
		maps.Copy(b, raised)
		maps.DeleteFunc(by, func(f flag, _ claim) bool { return raised[f] })
		unmet = slices.Collect(maps.Values(by))
	}
	return nil
}
