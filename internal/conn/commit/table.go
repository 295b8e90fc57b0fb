package commit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// TableName is the table of decisions and checksums, which a source gets with its
// first commit across sources. Package seal keeps its keys there too.
const TableName = "shardmysql_commits"

// A decision row's detail is a JSON list of participants. An identity row's is
// the name of its database, so that a copy under another name has no say in the
// branches of the original. Decisions are of version 2, which keeps them from the
// sweepers of version 1: those take servers that look alike for one.
const createTable = "CREATE TABLE IF NOT EXISTS " + TableName + ` (
  id BINARY(32) NOT NULL PRIMARY KEY,
  version TINYINT UNSIGNED NOT NULL,
  kind ENUM('identity', 'decision') NOT NULL,
  detail MEDIUMBLOB NOT NULL,
  created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP
) ENGINE = InnoDB`

const (
	intoTable  = " INTO " + TableName + " (id, version, kind, detail) "
	insertInto = "INSERT" + intoTable
	identities = " FROM " + TableName + " WHERE version = 1 AND kind = 'identity' AND detail = CAST(DATABASE() AS BINARY)"
)

// participant is a source with a prepared branch.
type participant struct {
	Source string `json:"source"`
	// Server is the fingerprint of its server.
	Server string `json:"server"`
	// Address is that of its place. Version 1 has none.
	Address string `json:"address"`
}

// identity is what this process knows of one source's decision table.
//
// An XID holds an identity that the table stores, so that a table which was
// dropped and made again cannot answer "absent" for the old one's branches.
// The XID is needed when a second source is touched, but most transactions
// never need the table. So a process that finds no identity proposes one, and
// stores it before its first prepare. A table may thus have several.
type identity struct {
	id string
	// stored says that the table has held the identity.
	stored atomic.Bool
	// checkedAt is the Coordinator's clock when the table was found usable, or zero.
	checkedAt atomic.Uint64
}

var (
	errTableReplaced = errors.New("the table " + TableName + " was dropped or emptied")
	errReadOnly      = errors.New("the server is read_only, so it may be a replica that lacks the decision")
)

// identityOf returns the identity for the XIDs that a source decides.
func (c *Coordinator) identityOf(ctx context.Context, source int) *identity {
	known := &c.identities[source]
	if found := known.Load(); found != nil {
		return found
	}
	found := &identity{id: newID()}
	// If the table cannot be read, that matters only when it is needed, and shows then.
	_ = c.cluster.Reserve(ctx, source, func(conn *backend.Conn) error {
		rows, err := conn.QueryText(ctx, "SELECT id"+identities+" LIMIT 1")
		if len(rows) > 0 && idPattern.MatchString(rows[0][0]) {
			found.id = rows[0][0]
			found.stored.Store(true)
		}
		return err
	})
	if !known.CompareAndSwap(nil, found) {
		return c.identityOf(ctx, source)
	}
	return found
}

// register makes sure that the table exists, holds the identity, and allows
// all that a commit and its recovery do with it.
func (c *Coordinator) register(ctx context.Context, source int, ident *identity) error {
	return c.cluster.Reserve(ctx, source, func(conn *backend.Conn) error {
		err := storeIdentity(ctx, conn, ident)
		if err == nil {
			err = checkTablePrivileges(ctx, conn)
		}
		if err != nil {
			return c.explainTableError(ctx, conn, err)
		}
		ident.checkedAt.CompareAndSwap(0, c.clock.Add(1))
		return nil
	})
}

func storeIdentity(ctx context.Context, conn *backend.Conn, ident *identity) error {
	if ident.stored.Load() {
		held, err := holdsIdentity(ctx, conn, ident.id)
		if err == nil && !held {
			return errTableReplaced
		}
		return err
	}
	err := InsertRow(ctx, conn, "('"+ident.id+"', 1, 'identity', CAST(DATABASE() AS BINARY))")
	if err != nil && !errno.Is(err, errno.DupEntry) {
		return err
	}
	ident.stored.Store(true)
	return nil
}

// InsertRow stores the values of id, version, kind and detail. It makes the table if need be.
func InsertRow(ctx context.Context, conn *backend.Conn, values string) error {
	return conn.InsertOrCreate(ctx, insertInto+"VALUES "+values, createTable)
}

// checkTablePrivileges runs statements that change nothing.
func checkTablePrivileges(ctx context.Context, conn *backend.Conn) error {
	if err := conn.Do(ctx, insertInto+"SELECT id, version, kind, detail FROM "+TableName+" WHERE FALSE"); err != nil {
		return err
	}
	return conn.Do(ctx, "DELETE FROM "+TableName+" WHERE id = '' AND FALSE LIMIT 1")
}

func holdsIdentity(ctx context.Context, conn *backend.Conn, id string) (bool, error) {
	rows, err := conn.QueryText(ctx, "SELECT 1"+identities+" AND id = '"+id+"' LIMIT 1")
	if errno.Is(err, errno.NoSuchTable) {
		return false, nil
	}
	return len(rows) > 0, err
}

// insertDecision adds the decision row to the decider's transaction.
func (t *Transaction) insertDecision(ctx context.Context, participants []participant) error {
	c, conn := t.coordinator, t.branches[0].Conn
	detail, err := json.Marshal(participants)
	if err != nil {
		return err
	}
	insert := fmt.Sprintf("%sSELECT '%s', 2, 'decision', X'%x'", insertInto, t.id, detail)
	if checked := t.identity.checkedAt.Load(); checked != 0 && checked <= t.began {
		insert += identities + " AND id = '" + t.identity.id + "'"
	} else {
		// The table may be newer than the transaction's snapshot, which then cannot read it.
		err = c.register(ctx, conn.Source(), t.identity)
	}
	if err != nil {
		return err
	}
	return insertOne(ctx, conn, insert)
}

// forgetTables is for a commit that failed, perhaps since a table was restored or emptied.
func (t *Transaction) forgetTables(cause error) {
	c := t.coordinator
	for _, b := range t.branches {
		c.slots[b.Conn.Source()].known.Store(nil)
	}
	if errors.Is(cause, errTableReplaced) {
		c.identities[t.branches[0].Conn.Source()].CompareAndSwap(t.identity, nil)
	}
}

func insertOne(ctx context.Context, conn *backend.Conn, insert string) error {
	result, err := conn.Exec(ctx, backend.Statement{SQL: insert})
	if errno.Is(err, errno.NoSuchTable) {
		return errTableReplaced
	} else if err != nil {
		return err
	}
	inserted, err := result.RowsAffected()
	if err == nil && inserted != 1 {
		return errTableReplaced
	}
	return err
}

// readDecision tells whether a transaction committed. Only a locking read can:
// a plain one, or SKIP LOCKED, says "absent" while the coordinator is at work.
// An error means that it is not known yet.
func readDecision(ctx context.Context, conn *backend.Conn, x xid) (committed bool, err error) {
	err = readCommitted(ctx, conn, func() error {
		rows, err := conn.QueryText(ctx, "SELECT 1 FROM "+TableName+" WHERE id = '"+x.transaction+"' LIMIT 1 FOR UPDATE NOWAIT")
		committed = len(rows) > 0
		return err
	})
	if err != nil {
		return false, err
	}
	// Asked last, so that it is the table that was read which has the identity.
	held, err := holdsIdentity(ctx, conn, x.table)
	if err == nil && !held {
		err = errTableReplaced
	}
	if err != nil || committed {
		return committed, err
	}
	readOnly, err := conn.ReadOnly(ctx)
	if readOnly {
		return false, errReadOnly
	}
	return false, err
}

func deleteRow(ctx context.Context, conn *backend.Conn, id string) error {
	return conn.Do(ctx, "DELETE FROM "+TableName+" WHERE id = '"+id+"'")
}

// readCommitted runs one statement without gap locks, which would stall other commits.
func readCommitted(ctx context.Context, conn *backend.Conn, statement func() error) error {
	return atLevel(ctx, conn, ReadCommitted, statement)
}

// atLevel runs one statement, or one transaction, at an isolation level.
func atLevel(ctx context.Context, conn *backend.Conn, level string, work func() error) error {
	err := conn.Do(ctx, "SET TRANSACTION ISOLATION LEVEL "+level)
	if err == nil {
		err = work()
	}
	if err != nil {
		clearLevel(ctx, conn)
	}
	return err
}

// clearLevel is for a statement that failed early, and so has left the level for the next borrower.
func clearLevel(ctx context.Context, conn *backend.Conn) {
	if conn.Do(ctx, "ROLLBACK") != nil {
		conn.Discard()
	}
}
