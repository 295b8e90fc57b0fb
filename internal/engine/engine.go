// Package engine plans statements and runs them on virtual connections. It
// decides what kind a statement is; the packages below it do the rest.
package engine

import (
	"sync"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

// Engine is the state of one connector. It is safe for concurrent use.
type Engine struct {
	options options.Options
	current atomic.Pointer[generation]

	mu sync.Mutex
	// generations are all that were made, since any may still be pinned. It is nil once closed.
	generations []*generation
}

// New returns an engine. It connects to no server.
func New(l *layout.Layout, o options.Options) (*Engine, error) {
	g, err := newGeneration(l, o)
	if err != nil {
		return nil, err
	}
	e := &Engine{options: o, generations: []*generation{g}}
	e.current.Store(g)
	return e, nil
}

// Swap makes later statements use another layout. Statements, transactions and
// pinned sessions that are under way finish on theirs. An error changes nothing.
func (e *Engine) Swap(l *layout.Layout) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.generations == nil {
		return backend.ErrClosed
	}
	g, err := newGeneration(l, e.options)
	if err != nil {
		return err
	}
	g.inherit(e.current.Load())
	e.generations = append(e.generations, g)
	e.current.Store(g)
	return nil
}

// Pools returns a snapshot of the current generation's pools.
func (e *Engine) Pools() backend.Stats { return e.current.Load().cluster.Stats() }

// Close ends the engine's background work and closes its connections.
func (e *Engine) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, g := range e.generations {
		g.close()
	}
	e.generations = nil
}
