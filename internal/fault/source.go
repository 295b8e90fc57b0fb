package fault

import "fmt"

// SourceError reports that the link to a source failed, or could not be made.
// A write outside a transaction that ends with it may have been applied; the
// driver never sends it again.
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
