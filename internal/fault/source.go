package fault

import (
	"context"
	"errors"
	"fmt"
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
