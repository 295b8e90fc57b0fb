package backend

import "context"

// Go runs short work in the background. Close ends its context, and waits for it.
func (c *Cluster) Go(work func(context.Context)) { c.spawn(func() { work(c.lifetime) }) }
