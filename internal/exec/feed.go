package exec

import (
	"context"
	"sync"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// Feed marks a query whose rows go into a write. Its times stay text, whatever
// parseTime is, and it takes the sources in their order, since it may lock rows.
type Feed struct {
	// Strict asks for the warnings that would be errors within the write.
	Strict bool
	// AllWarnings makes the servers keep as many warnings as they can.
	AllWarnings bool

	mu         sync.Mutex
	warning    error
	overflowed bool
}

// Warn notes a warning as the error that strict mode makes of it. The first
// counts. The feed may be nil.
func (f *Feed) Warn(warning error) {
	if !f.strict() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.warning == nil {
		f.warning = warning
	}
}

// Outcome returns the first warning, once the query's rows are closed. Overflowed
// says that a server had more warnings than it kept.
func (f *Feed) Outcome() (overflowed bool, warning error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.overflowed, f.warning
}

func (f *Feed) strict() bool { return f != nil && f.Strict }

// feed makes rows that have just been opened on conn those of the call's Feed.
func (c *Call) feed(ctx context.Context, conn *backend.Conn, rows *serverRows) {
	f := c.Feed
	if f != nil {
		rows.KeepTimesAsText()
	}
	if !f.strict() {
		return
	}
	rows.ended = func() error {
		warning, complete, err := conn.StrictWarning(ctx)
		if warning != nil {
			f.Warn(c.logicalError(&rows.target, warning))
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.overflowed = f.overflowed || !complete
		return err
	}
}
