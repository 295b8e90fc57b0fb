package backend

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// CheckCreate returns the server's error if the account may not create a table,
// whose name needs no quotes. It creates none: a server checks privileges when
// it prepares a statement.
func (c *Conn) CheckCreate(ctx context.Context, table string) error {
	if err := c.Do(ctx, "PREPARE shardmysql_probe FROM 'CREATE TABLE "+table+" (id INT PRIMARY KEY)'"); err != nil {
		return err
	}
	return c.Do(ctx, "DEALLOCATE PREPARE shardmysql_probe")
}

// InsertOrCreate runs an INSERT, after the CREATE TABLE if its table is missing.
func (c *Conn) InsertOrCreate(ctx context.Context, insert, create string) error {
	err := c.Do(ctx, insert)
	if errno.Is(err, errno.NoSuchTable) {
		if err = c.Do(ctx, create); err == nil {
			err = c.Do(ctx, insert)
		}
	}
	return err
}
