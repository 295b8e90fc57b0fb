package scan

import (
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Probe asks one shard for the sort key of its Nth row past a cut, from 1.
type Probe struct {
	Shard    int
	From     Cut
	Backward bool
	Nth      uint64
}

func probeRequests(probes []Probe) []request {
	requests := make([]request, len(probes))
	for i, p := range probes {
		requests[i] = request{shard: p.Shard, from: p.From, backward: p.Backward, keysOnly: true, skip: p.Nth - 1, limit: 1}
	}
	return requests
}

// ProbeTargets returns what Probe sends.
func (s *Scan) ProbeTargets(probes []Probe) []exec.Target {
	return s.fan(probeRequests(probes)).Targets
}

// Probe runs the probes in one round. A row is nil where a shard has too few.
func (s *Scan) Probe(ctx context.Context, probes []Probe) ([]*merge.Row, error) {
	requests := probeRequests(probes)
	fan := s.fan(requests)
	found := make([]*merge.Row, len(requests))
	return found, s.Call.Gather(ctx, fan, func(i int, rows exec.Rows) error {
		row, err := s.reader(rows, requests[i], &fan.Targets[i]).Next()
		if row != nil {
			var kept merge.Batch
			kept.Keep(row)
			found[i] = &kept.Rows[0]
		}
		return err
	})
}

// Range is one shard's rows between two cuts, of which From is the earlier.
type Range struct {
	Shard    int
	From, To Cut
}

// Between returns the range of a shard's rows that one passes on the way from
// one cut to another.
func Between(shard int, from, to Cut, backward bool) Range {
	if backward {
		from, to = to, from
	}
	return Range{Shard: shard, From: from, To: to}
}

// Count counts the rows of each range, in one round.
func (s *Scan) Count(ctx context.Context, ranges []Range) ([]uint64, error) {
	counts, targets := make([]uint64, len(ranges)), make([]exec.Target, len(ranges))
	for i, r := range ranges {
		targets[i] = s.rewritten(r.Shard, s.orderOn(r.Shard).Count(s.cutOn(r.Shard, r.From), s.cutOn(r.Shard, r.To)))
	}
	return counts, s.Call.Gather(ctx, exec.Fan{Targets: targets, Hint: true}, func(i int, rows exec.Rows) (err error) {
		counts[i], _, err = request{}.readCount(rows)
		return err
	})
}

// CountOf returns the value of a COUNT.
func CountOf(value driver.Value) (uint64, error) {
	if n, ok := value.(int64); ok && n >= 0 {
		return uint64(n), nil
	}
	return 0, fmt.Errorf("shardmysql: a shard gave %v for a count", value)
}

// Highest returns a subquery for the highest primary key of a shard, whatever
// the filter, or false unless that key is one integer. It changes when a row is
// appended, and costs a server one step in an index.
func (f *Filter) Highest(physical func(logical string) string) (string, bool) {
	lead := f.scope.Top.Lead()
	if !lead.PrimaryColumn().Integer() || len(lead.Table.Def.Primary) > 1 {
		return "", false
	}
	return "(SELECT HEX(MAX(" + sqltext.Quote(lead.Table.Def.Primary[0]) + ")) FROM " + sqltext.Quote(physical(lead.Table.Name)) + ")", true
}

// Highest returns the value of Filter.Highest on each shard, in one round.
func (s *Scan) Highest(ctx context.Context) ([]string, error) {
	fan := exec.Fan{Hint: true}
	for _, place := range s.Places {
		subquery, _ := s.Filter.Highest(place.Physical)
		fan.Targets = append(fan.Targets, s.Call.Target(place, sqltext.Expr{SQL: "SELECT " + subquery + " LIMIT 1"}))
	}
	highest := make([]string, len(s.Places))
	return highest, s.Call.Gather(ctx, fan, func(i int, rows exec.Rows) error {
		return exec.Each(rows, func(row []driver.Value) error {
			raw, _ := row[0].([]byte)
			highest[i] = string(raw)
			return nil
		})
	})
}
