package commit

import (
	"context"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

func recoverDenied(err error) bool {
	return errno.Is(err, errno.SpecificAccessDenied, errno.XAERRmerr) // the second is how MySQL denies XA RECOVER
}

// checkRecoverable fails if a branch prepared on the connection could not be found again.
func (c *Coordinator) checkRecoverable(ctx context.Context, conn *backend.Conn) error {
	known := &c.recoverable[conn.Source()]
	if known.Load() {
		return nil
	}
	_, err := listBranches(ctx, conn)
	if recoverDenied(err) {
		return c.grantError(ctx, conn, "XA_RECOVER_ADMIN ON *.*", err)
	}
	known.Store(err == nil)
	return err
}

// explainTableError names the grant if err denies access to the decision table.
func (c *Coordinator) explainTableError(ctx context.Context, conn *backend.Conn, err error) error {
	if !errno.TableDenied(err) {
		return err
	}
	database := sqltext.Quote(c.cluster.Config(conn.Source()).DBName)
	return c.grantError(ctx, conn, fmt.Sprintf("CREATE, SELECT, INSERT, DELETE ON %s.%s", database, TableName), err)
}

// explainReadError is explainTableError for a reader. MySQL grants nothing on a
// missing table without CREATE.
func (c *Coordinator) explainReadError(ctx context.Context, conn *backend.Conn, err error) error {
	if !errno.TableDenied(err) {
		return err
	}
	database := sqltext.Quote(c.cluster.Config(conn.Source()).DBName)
	denied := c.grantError(ctx, conn, fmt.Sprintf("CREATE, SELECT ON %s.%s", database, TableName), err)
	return fault.ForReading(denied)
}

func (c *Coordinator) grantError(ctx context.Context, conn *backend.Conn, privileges string, cause error) *fault.GrantError {
	account := sqltext.Quote(c.cluster.Config(conn.Source()).User)
	if rows, err := conn.QueryText(ctx, "SELECT CURRENT_USER() LIMIT 1"); err == nil {
		if at := strings.LastIndexByte(rows[0][0], '@'); at >= 0 {
			account = sqltext.Quote(rows[0][0][:at]) + "@" + sqltext.Quote(rows[0][0][at+1:])
		}
	}
	return &fault.GrantError{Source: c.cluster.Name(conn.Source()), Grant: "GRANT " + privileges + " TO " + account, Err: cause}
}
