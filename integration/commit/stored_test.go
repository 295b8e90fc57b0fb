package commit_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/commit"
)

// serverOfVersion1 is how version 1 names a source's server in XIDs and decision rows.
func (b *bank) serverOfVersion1(source int) string {
	var server string
	require.NoError(b, b.direct[source].QueryRow("SELECT CONCAT_WS(':', @@hostname, @@port, @@server_id, @@datadir)").Scan(&server))
	return fmt.Sprintf("%x", xxhash.Sum64String(server))
}

// What one release left prepared, the next must finish. The ids are random,
// since a server has one set of XIDs for all tests.
func TestBranchesOfVersion1AreRecovered(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	newID := func() string { return fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()) }
	identity, decided, undecided, server := newID(), newID(), newID(), b.serverOfVersion1(1)

	b.exec(0, `CREATE TABLE shardmysql_commits (id BINARY(32) NOT NULL PRIMARY KEY, version TINYINT UNSIGNED NOT NULL,
		kind ENUM('identity', 'decision') NOT NULL, detail MEDIUMBLOB NOT NULL, created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)`)
	b.exec(0, fmt.Sprintf(`INSERT INTO shardmysql_commits (id, version, kind, detail) VALUES
		('%s', 1, 'identity', '%s'), ('%s', 1, 'decision', '[{"source":"b","server":"%s"}]')`, identity, b.databases[0], decided, server))
	for account, transaction := range []string{decided, undecided} {
		owner := b.servers[1].Connect(t, b.databases[1])
		owner.SetMaxOpenConns(1)
		var token string
		require.NoError(t, owner.QueryRow("SELECT CONCAT_WS('.', CONNECTION_ID(), UUID_SHORT() >> 24 & 0xffffffff, UNIX_TIMESTAMP(), ?)", server).Scan(&token))
		xid := fmt.Sprintf("'%s%s','%s',1397577777", identity, transaction, token)
		for _, statement := range []string{
			"XA START " + xid, fmt.Sprintf("UPDATE accounts SET balance = %d WHERE id = %d", 5+account, account), "XA END " + xid, "XA PREPARE " + xid,
		} {
			_, err := owner.Exec(statement)
			require.NoError(t, err)
		}
		require.NoError(t, owner.Close())
	}
	require.Equal(t, 2, b.prepared())

	b.recover()
	require.Equal(t, []int{0, 5, 0}, b.balances())
	require.Empty(t, b.rows("decision"))
	require.NoError(t, b.process().transfer(-1, 1))
	require.Equal(t, []string{identity}, b.rows("identity"))
}

// A decision of version 1 does not say which server its participant was on.
func TestDecisionsOfVersion1AreSweptAfterADay(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	p := b.process()
	require.NoError(t, p.transfer(0, 0))
	ids := []string{strings.Repeat("1", 32), strings.Repeat("2", 32)}
	for i, hours := range []int{23, 25} {
		b.exec(0, fmt.Sprintf(`INSERT INTO shardmysql_commits VALUES ('%s', 1, 'decision', '[{"source":"b","server":"%s"}]', NOW() - INTERVAL %d HOUR)`,
			ids[i], b.serverOfVersion1(1), hours))
	}
	p.coordinator.Sweep(t.Context())
	require.Equal(t, ids[:1], b.rows("decision"))
}

// During a rolling deploy, the release before may have to finish this one's
// branches. It finds a decision of any version by its id, and sweeps only version 1.
func TestCommitsAreWrittenInVersion2(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	p := b.process()
	p.taps[1].Before("XA COMMIT", func(*testlink.Link) { p.taps[1].Down() })
	require.NoError(t, p.transfer(-1, 1))
	defer b.recover()

	var rows string
	require.NoError(t, b.direct[0].QueryRow("SELECT GROUP_CONCAT(version, ' ', kind, ' ', detail ORDER BY kind SEPARATOR '; ') FROM shardmysql_commits WHERE version < 3").Scan(&rows))
	digest := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	address := func(name string, source int) string {
		config := b.servers[source].Config(b.databases[source])
		return digest(name + "\x00" + config.Net + "\x00" + config.Addr + "\x00" + config.DBName)[:32]
	}
	server := b.serverOfVersion1(1)
	require.Equal(t, fmt.Sprintf(`1 identity %s; 2 decision [{"source":"b","server":"%s","address":"%s"}]`, b.databases[0], server, address("b", 1)), rows)
	require.Regexp(t, fmt.Sprintf(`XA PREPARE '%s%s','\d+\.\d{10}\.\d{10}\.%s\.%.7s%.7s',1397577777`,
		b.rows("identity")[0], b.rows("decision")[0], server, digest(b.databases[1]), address("a", 0)), p.taps[1].Sent())
}

// The rows are those of two sources after a commit, under the names x and y.
func TestChecksumsOfVersion3AreRead(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	p := b.process()
	require.NoError(t, p.transfer(0, 0))
	agree := func() bool {
		var all []*commit.Checksums
		for source := range 2 {
			require.NoError(t, p.cluster.Reserve(t.Context(), source, func(conn *backend.Conn) error {
				sums, err := p.coordinator.ReadChecksums(t.Context(), conn)
				all = append(all, sums)
				return err
			}))
		}
		whole, err := p.coordinator.Agree(t.Context(), all)
		require.NoError(t, err)
		return whole
	}
	const insert = "INSERT INTO shardmysql_commits (id, version, kind, detail) VALUES "
	b.exec(1, insert+"('x5e2fb67097affffffff000000000000', 3, 'identity', X'0a780e1effc1e999')")
	b.exec(0, insert+"('xac84819df22ffffffff000000000000', 3, 'identity', X'd33c2f890e79f8490a780e1effc1e9994ab0596d6a7c87b8')")
	require.False(t, agree())
	b.exec(1, insert+"('x5e2fb67097afffffffe3f6d0c19a2b4', 3, 'identity', X'0a780e1effc1e999d33c2f890e79f8494ab0596d6a7c87b8')")
	require.True(t, agree())

	for slot := range 20 {
		b.exec(0, fmt.Sprintf("INSERT INTO shardmysql_commits (id, version, kind, detail) SELECT CONCAT(LEFT(id, 12), 'ffffff%02x000000000000'), 3, kind, detail "+
			"FROM shardmysql_commits WHERE version = 3 AND id NOT LIKE 'xac84819df22%%' ORDER BY id DESC LIMIT 1", slot))
	}
	later := b.process()
	require.NoError(t, later.transfer(0, 0))
	later.coordinator.Sweep(t.Context())
	var slots int
	require.NoError(t, b.direct[0].QueryRow("SELECT COUNT(*) FROM shardmysql_commits WHERE version = 3").Scan(&slots))
	require.Equal(t, 1+8, slots, "the sweeper merges its own source's surplus slots")
	require.NoError(t, p.transfer(0, 0))
	require.True(t, agree())
}
