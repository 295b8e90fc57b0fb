// Package commit ends a transaction on all of its sources or on none.
package commit

import (
	"context"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/options"
)

// Coordinator commits the transactions of one connector.
type Coordinator struct {
	cluster *backend.Cluster
	options options.Options
}

// NewCoordinator returns a Coordinator. It does no I/O.
func NewCoordinator(c *backend.Cluster, o options.Options) *Coordinator {
	return &Coordinator{cluster: c, options: o}
}

// Start notes that the connector is in use.
func (c *Coordinator) Start() {}

// Close ends the Coordinator's work.
func (c *Coordinator) Close() {}

// StepContext returns a context for a step that must not stop halfway when the
// caller gives up, and must not hang on a stalled link either.
func (c *Coordinator) StepContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), max(c.options.WaitTimeout, 5*time.Second))
}
