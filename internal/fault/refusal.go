// Package fault holds the driver's typed errors. It imports no other package
// of the driver, so that every layer can return them.
package fault

import (
	"errors"
	"fmt"
)

// RefusedError reports a statement that the driver will not run, because it
// cannot give the answer of one MySQL. Nothing was changed.
type RefusedError struct {
	// Construct names what cannot be done, such as "sort by a JSON value across shards".
	Construct string
	// WayOut says what to do instead.
	WayOut string
}

func (e *RefusedError) Error() string {
	return "shardmysql: cannot " + e.Construct + ": " + e.WayOut
}

// Refuse returns a *RefusedError that reads "cannot <construct>: <wayOut>".
func Refuse(construct, wayOut string) error {
	return &RefusedError{Construct: construct, WayOut: wayOut}
}

// IsRefusal reports whether err is, or wraps, a *RefusedError.
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*RefusedError](err)
	return ok
}

// MemoryError reports a statement that would buffer more than memoryLimit.
type MemoryError struct {
	// Work names what was being buffered.
	Work string
	// Limit is the option's value, in bytes.
	Limit int64
}

func (e *MemoryError) Error() string {
	return fmt.Sprintf("shardmysql: %s needs more than memoryLimit (%d bytes): narrow the query, or raise memoryLimit in the DSN", e.Work, e.Limit)
}

// CursorError reports a cursor token that cannot be used. Start the walk again
// with an empty token.
type CursorError struct {
	// Reason says what is wrong with the token.
	Reason string
}

func (e *CursorError) Error() string {
	return "shardmysql: the cursor token " + e.Reason
}
