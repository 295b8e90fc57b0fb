package main

import (
	"context"
	"errors"
	"slices"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// stage is a setting with a journal. It takes long to make, so workloads that follow one another share it.
type stage struct {
	// enter fills in a scene that has the loaded orders, or replaces them.
	enter   func(context.Context, *suite, *scene) error
	measure func(*suite, context.Context, *scene, *outcome) error
}

// scene is what workloads run on: a dataset, and whatever their stage adds.
type scene struct {
	dataset
	stage *stage
	// bare holds the tables of the contender without a journal.
	bare *testkit.Fixture
	// addr replaces the address of the fixtures' server, unless it is empty.
	addr   string
	writer *writer
	// missing, if not empty, says why the stage could not be made.
	missing  string
	cleanups []func() error
}

// moveTo leaves the scene's stage for another, which may be nil.
func (sc *scene) moveTo(ctx context.Context, s *suite, data dataset, next *stage) error {
	if sc.fixture != nil && sc.stage == next {
		return nil
	}
	if err := sc.leave(); err != nil {
		return err
	}
	*sc = scene{dataset: data, stage: next, bare: data.fixture, addr: s.addr}
	if next == nil {
		return nil
	}
	return next.enter(ctx, s, sc)
}

func (sc *scene) onLeaving(cleanup func() error) { sc.cleanups = append(sc.cleanups, cleanup) }

// leave puts the dataset back as it was found.
func (sc *scene) leave() (err error) {
	for _, cleanup := range slices.Backward(sc.cleanups) {
		err = errors.Join(err, cleanup())
	}
	sc.cleanups = nil
	return err
}
