package integration

import (
	"database/sql"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// club is a table of members on two sources, whose odd ids are on the second.
type club struct {
	*testing.T
	server    *testserver.Server
	databases []string
}

const byEmail = "SELECT nick FROM members WHERE id IN (1, 3, 5) ORDER BY email LIMIT 1"

func newClub(t *testing.T, server *testserver.Server) club {
	c := club{T: t, server: server, databases: []string{server.Database(t), server.Database(t)}}
	c.onEach("CREATE TABLE %s.members (id INT PRIMARY KEY, nick VARCHAR(9), email VARCHAR(80) COLLATE utf8mb4_bin)")
	c.exec("INSERT INTO " + c.databases[1] + ".members VALUES (1, 'ann', 'a@x.example'), (3, 'bob', 'bartholomew.longname@elsewhere.example'), (5, 'cy', 'c@x.example')")
	return c
}

func (c club) exec(statement string) {
	c.Helper()
	_, err := c.server.Root.Exec(statement)
	require.NoError(c, err)
}

func (c club) onEach(statement string) {
	for _, database := range c.databases {
		c.exec(fmt.Sprintf(statement, database))
	}
}

// account returns the credentials of a new account. A %s in a grant is each database.
func (c club) account(password string, grants ...string) string {
	user := testserver.UniqueName()
	c.exec("CREATE USER " + user + " IDENTIFIED BY '" + password + "'")
	c.Cleanup(func() { c.exec("DROP USER " + user) })
	for _, grant := range grants {
		c.onEach("GRANT " + grant + " TO " + user)
	}
	return user + ":" + password
}

func (c club) process(account string) *sql.DB { return c.processVia(account, c.server.Addr) }

func (c club) processVia(account, first string) *sql.DB {
	return openDSN(c.T, fmt.Sprintf("source=%s@tcp(%s)/%s source=%[1]s@tcp(%[4]s)/%[5]s members=mod(id) commit=single",
		account, first, c.databases[0], c.server.Addr, c.databases[1]))
}

func openDSN(t *testing.T, dsn string) *sql.DB {
	db, err := sql.Open("shardmysql", dsn)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func (c club) token(db testkit.Querier) string {
	c.Helper()
	_, cursor := atCursor(c.T, db, "", byEmail)
	return cursor.Next()
}

func (c club) opens(db testkit.Querier, token string) {
	c.Helper()
	rows, _ := atCursor(c.T, db, token, byEmail)
	assert.Equal(c, [][]any{{[]byte("bob")}}, rows)
}

func (c club) rejects(db testkit.Querier, token, reason string) {
	c.Helper()
	ctx, _ := shardmysql.WithCursor(c.Context(), token)
	var bad *shardmysql.CursorError
	require.ErrorAs(c, testkit.Query(ctx, db, byEmail).Err, &bad)
	assert.Contains(c, bad.Reason, reason)
}

// tokenOf gives a record the checksum that anyone can compute.
func tokenOf(body []byte) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

func TestTokensAreSealedByAStoredKey(t *testing.T) {
	t.Parallel()
	c := newClub(t, testserver.Shared(t))
	writer := c.account("w", "SELECT, INSERT, UPDATE, DELETE ON %s.*", "CREATE ON %s.shardmysql_commits")
	reader := c.account("r", "SELECT ON %s.*")
	db := c.process(writer)
	tx, err := db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	require.NoError(t, err)
	token := c.token(tx)
	require.NoError(t, tx.Rollback())

	record, err := base64.RawURLEncoding.DecodeString(token)
	require.NoError(t, err)
	assert.NotContains(t, string(record), "x.example")
	assert.NotEqual(t, token, c.token(db), "equal tokens would show equal keys")
	_, second := atCursor(t, db, token, byEmail)
	assert.Len(t, second.Next(), len(token), "a longer address must not show")
	record[len(record)/2] ^= 1
	c.rejects(db, tokenOf(record[:len(record)-crc32.Size]), "is damaged")

	c.opens(c.process(reader), token)
	c.opens(db, c.token(c.process(reader)))
	c.rejects(c.process(c.account("n", "SELECT ON %s.members")), token, "shardmysql_commits")
	other := newClub(t, c.server)
	other.rejects(other.process(other.account("w", "ALL ON %s.*")), token, "a key that this process does not have")

	link := testlink.NewProxy(t, c.server.Addr)
	link.Set(testlink.Cut)
	c.opens(c.processVia(reader, link.Addr), token)
	c.opens(db, c.token(c.processVia(reader, link.Addr)))
}

func TestTokensOfAccountsThatCannotStoreAKey(t *testing.T) {
	t.Parallel()
	c := newClub(t, testserver.Shared(t))
	reader, passwordless := c.account("r", "SELECT ON %s.*"), c.account("", "SELECT ON %s.members")
	byPassword, byServer := c.token(c.process(reader)), c.token(c.process(passwordless))
	c.opens(c.process(passwordless), byServer)

	writer := c.process(c.account("w", "ALL ON %s.*"))
	c.rejects(writer, byPassword, "shardmysql_commits")
	c.opens(writer, byServer)
	c.opens(c.process(reader), byPassword) // The writer has stored a key since.
}

// An administrator's account could write to a replica, and set it apart from its primary.
func TestNoKeyIsStoredOnAReadOnlyServer(t *testing.T) {
	t.Parallel()
	c := newClub(t, testserver.Private(t, "--read-only"))
	c.opens(c.process("root"), c.token(c.process("root")))
	var tables int
	require.NoError(t, c.server.Root.QueryRow("SELECT COUNT(*) FROM information_schema.TABLES WHERE TABLE_NAME = 'shardmysql_commits'").Scan(&tables))
	assert.Zero(t, tables)
}

// Users keep tokens and keys, so one of each version must open for ever.
func TestTokenOfVersion2Opens(t *testing.T) {
	t.Parallel()
	c := newClub(t, testserver.Shared(t))
	c.exec("CREATE TABLE " + c.databases[1] + `.shardmysql_commits (id BINARY(32) NOT NULL PRIMARY KEY, version TINYINT UNSIGNED NOT NULL,
		kind ENUM('identity', 'decision') NOT NULL, detail MEDIUMBLOB NOT NULL, created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)`)
	c.exec("INSERT INTO " + c.databases[1] + ".shardmysql_commits (id, version, kind, detail) VALUES (REPLACE(UUID(), '-', ''), 2, 'identity', REPEAT('k', 32))")
	db := c.process(c.account("", "SELECT ON %s.*"))
	c.opens(db, "AgAA9aFF-uBbDZxIdwfQ6wTL_BE90Ah_njtKtxVr9xehLYlFQ-jsA4PymvKljL9XxkQM3LTDNC2eMDlzzH5nVwhzBBmxSfoy4G4gXBpRLaqYWxFm3O_fCkZHiS0OvkgZFbwvb3EQBWXkUq5VZXC-oP0S0e8csvRCr9Ye8Ny0_At11F6okRrT8a3GiFbHPMwbi4byi7d7z6C2AV49pYKWk5Gm3CSZaEu5XDW5r9_3pPxnA10")
}
