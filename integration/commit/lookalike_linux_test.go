package commit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/conn/commit"
)

// newTwinBank gives each server a database of the same name.
func newTwinBank(t *testing.T, servers ...*testserver.Server) *bank {
	b, database := &bank{T: t}, testserver.UniqueName()
	for _, server := range servers {
		require.NoError(t, server.CreateDatabase(t.Context(), database))
		b.addSource(server, database)
	}
	return b
}

// topology returns a view of some sources, which it names a, b ... afresh.
func (b *bank) topology(sources ...int) *bank {
	view := &bank{T: b.T}
	for _, source := range sources {
		view.servers, view.databases = append(view.servers, b.servers[source]), append(view.databases, b.databases[source])
		view.direct = append(view.direct, b.direct[source])
	}
	return view
}

// cloneTable gives one source the decision table of another, as a restored dump does.
func (b *bank) cloneTable(from, to int) {
	b.exec(to, "DROP TABLE IF EXISTS "+commit.TableName)
	var name, definition string
	require.NoError(b, b.direct[from].QueryRow("SHOW CREATE TABLE "+commit.TableName).Scan(&name, &definition))
	b.exec(to, definition)
	rows := testkit.Query(b.Context(), b.direct[from], "SELECT id, version, kind, detail FROM "+commit.TableName)
	require.NoError(b, rows.Err)
	for _, row := range rows.Rows {
		require.NoError(b, testkit.Exec(b.Context(), b.direct[to], "INSERT INTO "+commit.TableName+" (id, version, kind, detail) VALUES (?, ?, ?, ?)", row...).Err)
	}
}

// loseBranch commits a transfer from a to b while b's link goes down.
func (p *process) loseBranch() {
	p.taps[1].Before("XA COMMIT", func(*testlink.Link) { p.taps[1].Down() })
	require.NoError(p.bank, p.transfer(-50, 50))
}

func TestServersThatLookAlike(t *testing.T) {
	t.Parallel()
	servers := testserver.Lookalikes(t, 2)

	t.Run("a silent participant keeps its decision", func(t *testing.T) {
		b := newTwinBank(t, servers...)
		require.Equal(t, b.serverOfVersion1(0), b.serverOfVersion1(1))
		p := b.process()
		p.loseBranch()
		p.coordinator.Sweep(t.Context())
		b.recover()
		require.Equal(t, []int{-50, 50}, b.balances())
		require.Empty(t, b.rows("decision"))
	})

	t.Run("a look-alike in another topology does not answer for a participant", func(t *testing.T) {
		b := newTwinBank(t, servers...)
		b.addSource(servers[0], servers[0].Database(t))
		b.process().loseBranch()
		b.topology(0, 2).process().coordinator.Sweep(t.Context())
		b.exec(0, "UPDATE "+commit.TableName+` SET version = 1, detail = '[{"source":"b","server":"`+b.serverOfVersion1(1)+`"}]' WHERE kind = 'decision'`)
		b.topology(0, 2).process().coordinator.Sweep(t.Context())
		b.recover()
		require.Equal(t, []int{-50, 50, 0}, b.balances())
		require.Empty(t, b.rows("decision"))
	})

	t.Run("a clone does not answer for the decider", func(t *testing.T) {
		b := newTwinBank(t, servers...)
		p := b.process()
		require.NoError(t, p.transfer(0, 0))
		b.cloneTable(0, 1)
		b.process().loseBranch()
		for _, other := range []*process{b.process(), b.topology(1, 0).process()} {
			for source, server := range other.bank.servers {
				if server == servers[0] {
					other.taps[source].Down()
				}
			}
			other.tryRecovery()
		}
		require.Equal(t, 1, b.prepared())

		pass := recovery(b.topology(1, 0).process().coordinator)
		b.eventually("the branch is recovered", func() bool {
			pass(t.Context())
			return b.prepared() == 0
		})
		require.Equal(t, []int{-50, 50}, b.balances())
	})

	t.Run("a clone does not hold up a rollback", func(t *testing.T) {
		b := newTwinBank(t, servers...)
		p := b.process()
		require.NoError(t, p.transfer(0, 0))
		b.cloneTable(0, 1)
		p.taps[0].Before(plainCommit, p.crash)
		require.Error(t, p.transfer(-50, 50))
		b.topology(1, 0).recover()
		require.Equal(t, []int{0, 0}, b.balances())
	})

	t.Run("a cloned deployment leaves the original's branches alone", func(t *testing.T) {
		b := newTwinBank(t, servers...) // The second source stands for the clone of the first.
		b.addSource(servers[1], servers[1].Database(t))
		b.addSource(servers[1], servers[1].Database(t))
		p := b.topology(0, 2).process()
		require.NoError(t, p.transfer(0, 0))
		b.cloneTable(0, 1)
		p.loseBranch()
		b.topology(1, 3).process().tryRecovery()
		b.recover()
		require.Equal(t, []int{-50, 0, 50, 0}, b.balances())
	})

	t.Run("a replica does not answer for the decider", func(t *testing.T) {
		b := newTwinBank(t, servers...)
		b.addSource(servers[0], servers[0].Database(t))
		p := b.topology(0, 2).process()
		require.NoError(t, p.transfer(0, 0))
		b.cloneTable(0, 1)
		p.loseBranch()
		b.exec(1, "SET GLOBAL read_only = 1")
		b.topology(1, 2).process().tryRecovery()
		b.exec(1, "SET GLOBAL read_only = 0")
		b.recover()
		require.Equal(t, []int{-50, 0, 50}, b.balances())
	})
}
