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

const (
	busyQuery = `
SELECT COUNT(*), COALESCE(SUM(PROCESSLIST_USER = ? AND PROCESSLIST_COMMAND <> 'Sleep'), 0)
FROM performance_schema.threads`

	statementsQuery = `
SELECT COALESCE(SUM(COUNT_STAR), 0), COALESCE(SUM(SUM_ROWS_SENT), 0)
FROM performance_schema.events_statements_summary_by_user_by_event_name
WHERE USER = ? AND (EVENT_NAME LIKE 'statement/sql/%' OR EVENT_NAME = 'statement/com/Execute')`

	rowsReadQuery = `
SELECT COALESCE(SUM(CAST(VARIABLE_VALUE AS SIGNED) * IF(VARIABLE_NAME = 'Handler_icp_match', -1, 1)), 0)
FROM performance_schema.status_by_user
WHERE USER = ? AND (VARIABLE_NAME LIKE 'Handler_read%' OR VARIABLE_NAME LIKE 'Handler_icp%')`
)

// Counters reads a user's totals from performance_schema. On MariaDB that
// takes longer with each user name that has ever connected.
func (s *Server) Counters(ctx context.Context, user string) (Counters, error) {
	var c Counters
	if err := s.awaitIdle(ctx, user); err != nil {
		return c, err
	}
	if err := s.Root.QueryRowContext(ctx, rowsReadQuery, user).Scan(&c.RowsRead); err != nil {
		return c, err
	}
	err := s.Root.QueryRowContext(ctx, statementsQuery, user).Scan(&c.Statements, &c.RowsSent)
	return c, err
}

// awaitIdle waits, for two seconds at most, until a user has been seen idle
// twice running. A server counts a statement only after it has sent the result.
func (s *Server) awaitIdle(ctx context.Context, user string) error {
	deadline := time.Now().Add(2 * time.Second)
	for idle := 0; idle < 2 && time.Now().Before(deadline); {
		var threads, busy int
		if err := s.Root.QueryRowContext(ctx, busyQuery, user).Scan(&threads, &busy); err != nil {
			return err
		}
		if threads == 0 {
			return errors.New("counters need a server started with --performance-schema=ON")
		}
		if idle++; busy > 0 {
			idle = 0
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}
