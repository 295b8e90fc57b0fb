package redact

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"

	"github.com/shardmysql/shardmysql/internal/fault"
)

func TestSQL(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT `a1`, t2.b FROM t2 WHERE id = ? LIMIT 10, 20":        "SELECT `a1`, t2.b FROM t2 WHERE id = ? LIMIT ?, ?",
		` INSERT INTO t VALUES ('it''s', "a\"b", -1.50, .5, 1.5e-3)`: "INSERT INTO t VALUES (?, ?, -?, .?, ?-?)",
		"SELECT 0x1F, X'1f', _utf8mb4'é' /* ann */ -- bob\n\tFROM t": "SELECT ?, X?, _utf8mb4? FROM t",
		"SELECT /*!80000 'hidden', */ 'never closed":                 "SELECT ?",
		"": "",
	} {
		assert.Equal(t, want, SQL(sql))
	}
}

func TestError(t *testing.T) {
	deadlock := &mysql.MySQLError{Number: 1213, Message: "secret"}
	for want, err := range map[string]error{
		"1213":         deadlock,
		"aborted":      &fault.AbortedError{Err: deadlock},
		"in-doubt":     &fault.InDoubtError{Err: &fault.SourceError{Err: mysql.ErrInvalidConn}},
		"source":       &fault.SourceError{Err: mysql.ErrInvalidConn},
		"refused":      fault.Refuse("secret", "secret"),
		"wait-timeout": &fault.WaitTimeoutError{},
		"canceled":     fmt.Errorf("secret: %w", context.Canceled),
		"deadline":     context.DeadlineExceeded,
		"other":        errors.New("secret"),
	} {
		assert.Equal(t, want, Error(err))
	}
}

func TestArgs(t *testing.T) {
	args := []driver.NamedValue{{}, {Value: int64(-1)}, {Value: "é"}, {Value: []byte{0xff, 0}}, {Value: time.Unix(1, 0).UTC()}}
	assert.Equal(t, []string{"NULL", "-1", "é", "0xff00", "1970-01-01T00:00:01Z"}, Args(args))
}
