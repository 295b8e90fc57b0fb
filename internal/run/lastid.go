package run

import (
	"context"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/backend"
)

// LendID gives a connection the virtual connection's LAST_INSERT_ID().
func (c *Call) LendID(ctx context.Context, conn *backend.Conn) error {
	c.Cost.Statements.Add(1)
	return conn.Do(ctx, "DO LAST_INSERT_ID("+strconv.FormatUint(*c.LastID, 10)+")")
}

// ReclaimID takes back what LendID gave, as the statements since have left it.
func (c *Call) ReclaimID(ctx context.Context, conn *backend.Conn) error {
	c.Cost.Statements.Add(1)
	rows, err := conn.QueryText(ctx, "SELECT CAST(LAST_INSERT_ID() AS UNSIGNED) LIMIT 1")
	if err == nil {
		*c.LastID, err = strconv.ParseUint(rows[0][0], 10, 64)
	}
	return err
}

// ExecTrackingID is ExecOn for a statement that may read or set LAST_INSERT_ID().
func (c *Call) ExecTrackingID(ctx context.Context, conn *backend.Conn, target Target) (Result, error) {
	if err := c.LendID(ctx, conn); err != nil {
		return Result{}, err
	}
	result, err := c.ExecOn(ctx, conn, target)
	if err != nil {
		return Result{}, err
	}
	// The write may have committed, so a caller who has given up must still hear of it.
	return result, c.ReclaimID(context.WithoutCancel(ctx), conn)
}
