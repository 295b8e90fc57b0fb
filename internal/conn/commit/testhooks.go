package commit

import (
	"context"
	"time"
)

// BePatient keeps a slow machine from passing for a source that does not answer.
func (c *Coordinator) BePatient() { c.settleTimeout, c.askTimeout = time.Minute, time.Minute }

// Recoverer returns a function that makes one pass of recovery over every server.
func (c *Coordinator) Recoverer() func(context.Context) {
	var recoverers []*recoverer
	for _, sources := range c.endpoints() {
		recoverers = append(recoverers, c.newRecoverer(sources))
	}
	return func(ctx context.Context) {
		for _, r := range recoverers {
			_, _ = r.pass(ctx) // As in the background, a failed pass is made again.
		}
	}
}

// Sweep runs the sweeper once.
func (c *Coordinator) Sweep(ctx context.Context) { c.sweep(ctx) }
