package backend

import (
	"context"
	"errors"
	"time"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// reachPatience is how long a source's first connection may take before the
// next source is tried beside it.
const reachPatience = 250 * time.Millisecond

// AnyReached returns the earliest source whose settings are known. If none has
// been reached yet it tries them in order, passing over any that is down or
// does not answer.
func (c *Cluster) AnyReached(ctx context.Context) (int, error) {
	for i, src := range c.sources {
		if src.server.Load() != nil {
			return i, nil
		}
	}
	return c.reachAny(ctx)
}

func (c *Cluster) reachAny(ctx context.Context) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		source int
		err    error
	}
	attempts := make(chan attempt, len(c.sources))
	var last attempt
	for started, failed := 0, 0; failed < len(c.sources); {
		var impatient <-chan time.Time
		if source := started; source < len(c.sources) {
			c.Go(func(context.Context) { attempts <- attempt{source, c.discover(ctx, c.sources[source])} })
			started, impatient = started+1, time.After(reachPatience)
		}
		select {
		case <-impatient:
		case last = <-attempts:
			if _, down := errors.AsType[*fault.SourceError](last.err); !down || ctx.Err() != nil {
				return last.source, last.err
			}
			failed++
		}
	}
	return last.source, last.err
}
