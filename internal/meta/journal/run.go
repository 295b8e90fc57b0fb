package journal

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// settings are those under which a plan runs. A trigger keeps the mode and the
// character set that it was created under. With no mode that concerns dates, not even
// ALLOW_INVALID_DATES, it copies their bytes, and so a TIMESTAMP passes through no time zone.
var settings = [][2]string{
	{"sql_mode", "NO_ENGINE_SUBSTITUTION"},
	{"character_set_client", "utf8mb4"},
	{"collation_connection", "utf8mb4_bin"},
	{"lock_wait_timeout", "1"},
	{"autocommit", "1"},
}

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
	var names, values []string
	for _, setting := range settings {
		names, values = append(names, "@@session."+setting[0]), append(values, setting[1])
	}
	before, err := conn.QueryText(ctx, "SELECT CAST("+strings.Join(names, " AS BINARY), CAST(")+" AS BINARY) LIMIT 1")
	if err != nil {
		return err
	}
	defer func() {
		if set(ctx, conn, names, before[0]) != nil {
			conn.Discard()
		}
	}()
	if err := set(ctx, conn, names, values); err != nil {
		return err
	}
	for _, statement := range statements {
		if err := runPatiently(ctx, conn, statement, patience); err != nil {
			return err
		}
	}
	return nil
}

func set(ctx context.Context, conn *backend.Conn, names, values []string) error {
	assignments := make([]backend.Assignment, len(names))
	for i, value := range values {
		if value == "" || strings.Trim(value, "0123456789") != "" {
			value = fmt.Sprintf("'%s'", value)
		}
		assignments[i] = backend.Assignment{Variable: names[i], Literal: value}
	}
	return conn.Do(ctx, backend.SetSQL(assignments))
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
