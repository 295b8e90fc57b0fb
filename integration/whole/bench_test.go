package whole

import (
	"database/sql"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// inTurn runs two kinds of work alternately, and reports their median times and the ratio.
func inTurn(b *testing.B, name, baseline string, work func(name string)) {
	times := map[string][]time.Duration{}
	for b.Loop() {
		for _, name := range []string{name, baseline} {
			started := time.Now()
			work(name)
			times[name] = append(times[name], time.Since(started))
		}
	}
	median := func(name string) float64 {
		return float64(slices.Sorted(slices.Values(times[name]))[len(times[name])/2].Microseconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(baseline), "µs-"+baseline)
	b.ReportMetric(median(name)/median(baseline), name+"/"+baseline)
}

// BenchmarkReads compares each kind of read with snapshot=shard, on two sources of two shards.
func BenchmarkReads(b *testing.B) {
	bank := newBank(b)
	dbs := map[string]*sql.DB{"whole": bank.open(b, access{}), "unchecked": bank.open(b, access{options: "snapshot=shard"})}
	require.NoError(b, transfer(b.Context(), dbs["whole"], 0, 1))
	for _, r := range reads {
		b.Run(r.name, func(b *testing.B) {
			inTurn(b, "whole", "unchecked", func(name string) { require.NoError(b, r.run(b.Context(), dbs[name])) })
		})
	}
}

// BenchmarkCommits compares transfers across two sources with those on one, by four
// goroutines, on a server that flushes each commit.
func BenchmarkCommits(b *testing.B) {
	server := testserver.Private(b, "--innodb-flush-log-at-trx-commit=1")
	db := newBank(b, server, server).open(b, access{})
	inTurn(b, "across", "within", func(name string) {
		var writers sync.WaitGroup
		for writer := range 4 {
			writers.Go(func() {
				for range 25 {
					from := 12*writer + 4*rand.N(3)
					assert.NoError(b, transfer(b.Context(), db, from, from+map[string]int{"across": 1, "within": 2}[name]))
				}
			})
		}
		writers.Wait()
	})
}
