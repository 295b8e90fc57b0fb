package fault

import (
	"fmt"
	"time"
)

// WaitTimeoutError reports that no connection became free within waitTimeout.
// The statement that waited was not sent.
type WaitTimeoutError struct {
	// Source names a source whose server had no room.
	Source string
	// Budget is the option that bounds what ran out: "maxConns" or "fanoutConns".
	Budget string
	// Waited is how long the statement waited.
	Waited time.Duration
}

func (e *WaitTimeoutError) Error() string {
	return fmt.Sprintf("shardmysql: no connection to source %s became free in %v: close rows and end transactions sooner, or raise %s or waitTimeout",
		e.Source, e.Waited, e.Budget)
}

// Timeout returns true, as a net.Error does for a timeout.
func (e *WaitTimeoutError) Timeout() bool { return true }
