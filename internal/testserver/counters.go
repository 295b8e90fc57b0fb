package testserver

import (
	"context"
	"errors"
	"time"
)

// Counters is the work that a server has done for one user.
type Counters struct {
	// Statements counts statements run, as text or prepared. Preparing and
	// closing one, and pings, do not count.
	Statements int64
	// RowsSent counts the rows of results.
	RowsSent int64
	// RowsRead counts the rows fetched from tables, temporary ones included.
	// Index entries that a pushed-down condition rejects count on MariaDB
	// only: MySQL does not attribute them to a user.
	RowsRead int64
}

// Sub returns the work done since an earlier reading.
func (c Counters) Sub(earlier Counters) Counters {
	return Counters{
		Statements: c.Statements - earlier.Statements,
		RowsSent:   c.RowsSent - earlier.RowsSent,
		RowsRead:   c.RowsRead - earlier.RowsRead,
	}
}

const countersQuery = `
SELECT (SELECT COUNT(*) > 0 FROM performance_schema.threads),
  (SELECT COUNT(*) FROM performance_schema.threads
   WHERE PROCESSLIST_USER = ? AND PROCESSLIST_COMMAND <> 'Sleep'),
  COALESCE(SUM(COUNT_STAR), 0),
  COALESCE(SUM(SUM_ROWS_SENT), 0),
  (SELECT COALESCE(SUM(CAST(VARIABLE_VALUE AS SIGNED) * IF(VARIABLE_NAME = 'Handler_icp_match', -1, 1)), 0)
   FROM performance_schema.status_by_user
   WHERE USER = ? AND (VARIABLE_NAME LIKE 'Handler_read%' OR VARIABLE_NAME LIKE 'Handler_icp%'))
FROM performance_schema.events_statements_summary_by_user_by_event_name
WHERE USER = ? AND (EVENT_NAME LIKE 'statement/sql/%' OR EVENT_NAME = 'statement/com/Execute')`

// Counters reads a user's totals from performance_schema. A server counts a
// statement only after it has sent the result, so this waits until the user
// is idle and the totals stand still, or for two seconds if that never happens.
func (s *Server) Counters(ctx context.Context, user string) (Counters, error) {
	deadline := time.Now().Add(2 * time.Second)
	previous := Counters{Statements: -1}
	for {
		var (
			enabled bool
			busy    int
			now     Counters
		)
		row := s.Root.QueryRowContext(ctx, countersQuery, user, user, user)
		if err := row.Scan(&enabled, &busy, &now.Statements, &now.RowsSent, &now.RowsRead); err != nil {
			return Counters{}, err
		}
		if !enabled {
			return Counters{}, errors.New("counters need a server started with --performance-schema=ON")
		}
		if (busy == 0 && now == previous) || time.Now().After(deadline) {
			return now, nil
		}
		previous = now
		time.Sleep(time.Millisecond)
	}
}
