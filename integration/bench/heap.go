package main

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

// watchHeap runs work. It returns the number of allocations in the whole
// process meanwhile, and by how many bytes the heap grew at its peak, garbage
// included.
func watchHeap(work func()) (allocs, peak uint64) {
	var (
		before, after runtime.MemStats
		sampler       sync.WaitGroup
		sample        = []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		done          = make(chan struct{})
		ticker        = time.NewTicker(2 * time.Millisecond)
	)
	defer ticker.Stop()
	metrics.Read(sample) // the first reading allocates
	runtime.GC()
	sampler.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				metrics.Read(sample)
				peak = max(peak, sample[0].Value.Uint64())
			}
		}
	})
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	close(done)
	sampler.Wait()
	return after.Mallocs - before.Mallocs, max(peak, after.HeapAlloc, before.HeapAlloc) - before.HeapAlloc
}
