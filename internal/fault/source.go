package fault

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// SourceError reports that the link to a source failed or could not be made, or
// that a deadline passed before the source answered. A write outside a
// transaction that ends with it may have been applied; the driver never sends
// it again.
type SourceError struct {
	// Source is the source's name in the topology.
	Source string
	// Err is the cause.
	Err error
}

func (e *SourceError) Error() string {
	return fmt.Sprintf("shardmysql: source %s: %v", e.Source, e.Err)
}

// Unwrap returns the cause.
func (e *SourceError) Unwrap() error { return e.Err }

// Unanswered returns the error for a context that ended while a source was
// awaited. A deadline names the source, since a silent link shows in no other
// way. A cancellation says nothing of the source, and stays as it is.
func Unanswered(source string, ended error) error {
	if errors.Is(ended, context.DeadlineExceeded) {
		return &SourceError{Source: source, Err: ended}
	}
	return ended
}

// SettingsError reports two sources on which one statement would not mean the same.
type SettingsError struct {
	// Source differs from Reference, which comes earlier in the topology.
	Source, Reference string
	// Variable is the server variable, such as "time_zone".
	Variable string
	// Value is the variable's value on Source, and Want its value on Reference.
	Value, Want string
}

func (e *SettingsError) Error() string {
	return fmt.Sprintf("shardmysql: source %s has %s %q, but source %s has %q: give them one value, on the servers or in their DSNs",
		e.Source, e.Variable, e.Value, e.Reference, e.Want)
}

// WaitTimeoutError reports that no connection became free within waitTimeout.
// The statement that waited was not sent.
type WaitTimeoutError struct {
	// Source names a source whose server had no room.
	Source string
	// Budget names what ran out: the option "maxConns" or "fanoutConns", or the
	// server's "max_connections" or "max_user_connections".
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
