package exec

import (
	"context"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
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
