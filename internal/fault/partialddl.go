package fault

import (
	"fmt"
	"strings"
)

// PartialDDLError reports a DDL statement that stopped after it had changed
// some shards. Once the cause is removed, running it again finishes the job.
// Shards are named as "source.table".
type PartialDDLError struct {
	// Changed are the shards that have the change.
	Changed []string
	// Failed is the shard where the statement stopped. If Err is not the
	// server's own error, that shard may have changed too.
	Failed string
	// Pending are the shards that were not reached.
	Pending []string
	// Err is the cause.
	Err error
}

func (e *PartialDDLError) Error() string {
	return fmt.Sprintf("shardmysql: the statement changed %s, then failed on %s (not reached: %s): %v: remove the cause and run it again",
		someShards(e.Changed), e.Failed, someShards(e.Pending), e.Err)
}

func (e *PartialDDLError) Unwrap() error { return e.Err }

func someShards(names []string) string {
	const most = 16
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
