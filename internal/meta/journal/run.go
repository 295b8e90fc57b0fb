package journal

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// settings are those under which a plan runs. A trigger keeps the mode and the
// character set that it was created under. With no mode that concerns dates, not even
// ALLOW_INVALID_DATES, it copies their bytes, and so a TIMESTAMP passes through no time zone.
var settings = []backend.Assignment{
	{Variable: "@@session.sql_mode", Literal: "'NO_ENGINE_SUBSTITUTION'"},
	{Variable: "@@session.character_set_client", Literal: "'utf8mb4'"},
	{Variable: "@@session.collation_connection", Literal: "'utf8mb4_bin'"},
	{Variable: "@@session.lock_wait_timeout", Literal: "1"},
	{Variable: "@@session.autocommit", Literal: "1"},
}

// SetUp returns the statement that Run sends ahead of a plan's.
func SetUp() string { return backend.SetSQL(settings) }

// Run runs the statements of a plan, on a connection that is in no transaction,
// and leaves its settings as they were.
//
// While a statement waits for a table, all others that use the table wait behind it.
// So it waits for a second at most, lets them pass, and tries again. When one statement
// has done that for longer than patience, Run returns the server's error 1205.
func Run(ctx context.Context, conn *backend.Conn, statements []string, patience time.Duration) error {
	if len(statements) == 0 {
		return nil
	}
	reads := make([]string, len(settings))
	for i, setting := range settings {
		reads[i] = "CAST(" + setting.Variable + " AS BINARY)"
	}
	before, err := conn.QueryText(ctx, "SELECT "+strings.Join(reads, ", ")+" LIMIT 1")
	if err != nil {
		return err
	}
	defer func() {
		if conn.Do(ctx, restore(before[0])) != nil {
			conn.Discard()
		}
	}()
	if err := conn.Do(ctx, SetUp()); err != nil {
		return err
	}
	for _, statement := range statements {
		if err := runPatiently(ctx, conn, statement, patience); err != nil {
			return err
		}
	}
	return nil
}

// restore returns the statement that gives the variables of settings these values.
func restore(values []string) string {
	assignments := slices.Clone(settings)
	for i, value := range values {
		if _, err := strconv.Atoi(value); err != nil {
			value = "'" + value + "'"
		}
		assignments[i].Literal = value
	}
	return backend.SetSQL(assignments)
}

func runPatiently(ctx context.Context, conn *backend.Conn, statement string, patience time.Duration) error {
	const firstPause, longestPause = 250 * time.Millisecond, 4 * time.Second
	start := time.Now()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := conn.Do(ctx, statement)
		switch {
		case errno.Is(err, errno.TableExists, errno.TrgAlreadyExists, errno.SPAlreadyExists):
			return nil // another process has made it since the plan
		case !errno.Is(err, errno.LockWaitTimeout, errno.LockDeadlock) || time.Since(start) > patience:
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
