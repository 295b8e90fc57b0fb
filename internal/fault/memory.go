package fault

import "fmt"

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
