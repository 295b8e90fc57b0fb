package backend

import "golang.org/x/sync/errgroup"

// Each runs work on all items concurrently, and returns the first error when all are done.
func Each[T any](items []T, work func(T) error) error {
	if len(items) == 1 {
		return work(items[0])
	}
	var group errgroup.Group
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}
