package fault

import "fmt"

// OutdatedError is that of a statement which has changed nothing, and which
// suspects that another process has altered a table since it was planned.
type OutdatedError struct {
	// Cause is the caller's error if a new plan fails too.
	Cause error
}

func (e *OutdatedError) Error() string { return e.Cause.Error() }

// Outdated returns the OutdatedError for a value that a plan did not expect.
func Outdated(format string, args ...any) error {
	return &OutdatedError{fmt.Errorf("shardmysql: "+format+": a table's definition has just changed", args...)}
}
