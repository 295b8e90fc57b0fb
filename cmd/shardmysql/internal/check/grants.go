package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/meta/sequence"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

func denied(err error) bool {
	return errno.TableDenied(err) || errno.Is(err, errno.AccessDenied)
}

// readable comes first, since a shard that the account cannot see looks missing.
func (c *checker) readable(ctx context.Context, t *layout.Table) bool {
	return c.eachShard(ctx, t, Grants, func(conn *backend.Conn, number int) error {
		shard := t.Shards[number]
		_, err := conn.QueryText(ctx, "SELECT * FROM "+sqltext.Quote(shard.Table)+" LIMIT 0")
		if denied(err) {
			return fmt.Errorf("the account cannot read it: %s", c.grant(shard, "SELECT"))
		} else if errno.Is(err, errno.NoSuchTable) {
			return nil
		}
		return err
	})
}

func (c *checker) writeGrants(ctx context.Context, t *layout.Table, def *schema.Table) {
	stored := slices.IndexFunc(def.Columns, func(column schema.Column) bool { return !column.Generated })
	c.eachShard(ctx, t, Grants, func(conn *backend.Conn, number int) error {
		shard := t.Shards[number]
		missing, err := missingWrites(ctx, conn, shard.Table, def.Columns[max(stored, 0)].Name)
		if missing != nil {
			c.found(Warning, Grants, c.shardName(t, number), "the account cannot write to it: %s", c.grant(shard, missing...))
		}
		return err
	})
}

func (c *checker) sequenceGrants(ctx context.Context, t *layout.Table) {
	if c.settings[0] == nil {
		return
	}
	c.inspect(ctx, 0, func(conn *backend.Conn) error {
		missing, err := missingWrites(ctx, conn, sequence.TableName, "last_id")
		if missing != nil || cannotBeMade(ctx, conn, sequence.TableName) {
			c.found(Warning, Grants, t.Name, "the account cannot take AUTO_INCREMENT ids for it: on source %s, %s",
				c.cluster.Name(0), c.grant(layout.Shard{Table: sequence.TableName}, "CREATE, SELECT, INSERT, UPDATE, DELETE"))
		}
		return err
	})
}

// cannotBeMade reports whether a table is missing, and the account may not create it.
func cannotBeMade(ctx context.Context, conn *backend.Conn, table string) bool {
	_, err := conn.QueryText(ctx, "SELECT 1 FROM "+table+" LIMIT 0")
	return errno.Is(err, errno.NoSuchTable) && denied(conn.CheckCreate(ctx, table))
}

// missingWrites explains a write of each kind, which takes its privilege and
// changes nothing. The server's other objections are not its concern.
func missingWrites(ctx context.Context, conn *backend.Conn, table, column string) (privileges []string, err error) {
	for _, write := range []string{"INSERT INTO %[1]s (%[2]s) SELECT %[2]s FROM %[1]s", "UPDATE %[1]s SET %[2]s = %[2]s", "DELETE FROM %[1]s"} {
		_, err := conn.QueryText(ctx, "EXPLAIN "+fmt.Sprintf(write, sqltext.Quote(table), sqltext.Quote(column))+" WHERE FALSE")
		if denied(err) {
			privileges = append(privileges, strings.Fields(write)[0])
		} else if err != nil && errno.Of(err) == 0 {
			return nil, err
		}
	}
	return privileges, nil
}

func (c *checker) grant(shard layout.Shard, privileges ...string) string {
	config := c.Layout.Sources[shard.Source].Config
	return fmt.Sprintf("grant %s on %s.%s to %s", strings.Join(privileges, ", "), sqltext.Quote(config.DBName), sqltext.Quote(shard.Table), config.User)
}
