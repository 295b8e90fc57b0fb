package backend

import "time"

// timing holds the waits after which the driver takes another course. Tests
// lengthen those that they do not mean to reach.
type timing struct {
	// drain is how long closed rows are drained before they are stopped.
	drain time.Duration
	// killGrace is how long a cancelled statement may take to stop before its link is given up.
	killGrace time.Duration
	// kill bounds a KILL for which no cancelled caller waits.
	kill time.Duration
	// recheck bounds the second look at a source that another disagrees with.
	recheck time.Duration
	// laneTurn is how long the lane's owner keeps others out without using it again.
	laneTurn time.Duration
	// statementLife is how long a prepared statement is reused. When a column's type
	// changes, MySQL prepares again by itself, but keeps the old types of the
	// parameters. Of another process's change the Cluster may never be told.
	statementLife time.Duration
}

var defaultTiming = timing{
	drain:         50 * time.Millisecond,
	killGrace:     700 * time.Millisecond,
	kill:          2 * time.Second,
	recheck:       2 * time.Second,
	laneTurn:      time.Second,
	statementLife: 2 * time.Second,
}
