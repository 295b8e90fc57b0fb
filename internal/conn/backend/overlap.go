package backend

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// overlap is a source that was refused, since one of its shards is also another shard.
type overlap struct {
	source *source
	err    error
}

// spelling returns a name as a server compares it.
func spelling(name string, foldsCase bool) string {
	if foldsCase {
		return strings.ToLower(name)
	}
	return name
}

// refuseOverlap refuses two sources on one server if two of
// their shards are one physical table.
func refuseOverlap(a, b *source, foldsCase bool) error {
	if spelling(a.config.DBName, foldsCase) != spelling(b.config.DBName, foldsCase) {
		return nil
	}
	if a.index > b.index {
		a, b = b, a
	}
	onA := map[string]string{}
	for table := range a.shards {
		onA[spelling(table, foldsCase)] = table
	}
	for _, table := range slices.Sorted(maps.Keys(b.shards)) {
		if twin, ok := onA[spelling(table, foldsCase)]; ok {
			return fault.Refuse(
				fmt.Sprintf("use %s.%s (of %s) and %s.%s (of %s), which are one physical table", a.name, twin, a.shards[twin], b.name, table, b.shards[table]),
				"correct the sources' DSNs or the shards, so that each shard is a table of its own")
		}
	}
	return nil
}

// findRivals notes the sources that would hold shards of two tables in
// one physical table, if they were on one server.
func (c *Cluster) findRivals() {
	type holder struct {
		source *source
		table  string
	}
	holders := map[[2]string][]holder{}
	for _, src := range c.sources {
		for physical, table := range src.shards {
			key := [2]string{strings.ToLower(src.config.DBName), strings.ToLower(physical)}
			for _, other := range holders[key] {
				if other.table != table && !slices.Contains(src.rivals, other.source) {
					src.rivals, other.source.rivals = append(src.rivals, other.source), append(other.source.rivals, src)
				}
			}
			holders[key] = append(holders[key], holder{src, table})
		}
	}
}

// checkOverlap refuses a demand while any two shards are known to be one table.
// The sources of one table have all been tried by now, for its
// definition. Their rivals have not, so each gets one try here.
func (c *Cluster) checkOverlap(ctx context.Context, wanted []*source) error {
	for _, src := range wanted {
		if len(src.rivals) == 0 || src.rivalsTried.Load() {
			continue
		}
		patience, cancel := context.WithTimeout(ctx, c.Timing.Recheck)
		_ = Each(src.rivals, func(rival *source) error { return c.discover(patience, rival) }) // One that is down is compared on its return.
		cancel()
		if err := ctx.Err(); err != nil {
			return err
		}
		src.rivalsTried.Store(true)
	}
	if found := c.overlap.Load(); found != nil {
		// Its address may lead elsewhere by now.
		_ = c.doChore(ctx, found.source, catalogChore, func(*Conn) error { return nil })
		if found = c.overlap.Load(); found != nil {
			return found.err
		}
	}
	return nil
}

// SameDatabase reports whether two sources are known to be one database. A
// source that does not answer soon is not.
func (c *Cluster) SameDatabase(ctx context.Context, a, b int) bool {
	first, second := c.sources[a], c.sources[b]
	if !strings.EqualFold(first.config.DBName, second.config.DBName) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timing.Recheck)
	defer cancel()
	if c.discoverAll(ctx, []*source{first, second}) != nil {
		return false
	}
	x, y := first.sighting.Load(), second.sighting.Load()
	return x != nil && y != nil && x.instance == y.instance && (x.foldsCase || first.config.DBName == second.config.DBName)
}
