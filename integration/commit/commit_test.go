package commit_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/conn/commit"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

func TestStatementsOfACommit(t *testing.T) {
	b := newBank(t)
	p := b.process()
	const read, write = false, true
	type use struct {
		source int
		write  bool
	}
	commitAfter := func(uses ...use) [3][]string {
		s := p.begin()
		for _, u := range uses {
			statement := "SELECT * FROM accounts"
			if u.write {
				statement = "UPDATE accounts SET balance = balance + 1 WHERE id = 0"
			}
			require.NoError(t, p.run(s, u.source, u.write, statement))
		}
		for source := range p.taps {
			p.verbs(source)
		}
		require.NoError(t, s.Commit(t.Context()))
		return [3][]string{p.verbs(0), p.verbs(1), p.verbs(2)}
	}
	onePhase := []string{"XA END", "XA COMMIT ONE PHASE"}

	require.Equal(t, [3][]string{}, commitAfter())
	require.Equal(t, [3][]string{nil, {"COMMIT"}, nil}, commitAfter(use{1, write}))
	require.Equal(t, [3][]string{{"COMMIT"}, onePhase, onePhase}, commitAfter(use{0, read}, use{2, read}, use{1, write}))
	for _, db := range b.direct {
		_, err := db.Exec("SELECT 1 FROM " + commit.TableName)
		require.EqualValues(t, 1146, errno.Of(err), "one writer needs no decision table")
	}

	// The first commit across sources makes the table, after its snapshot was taken.
	commitAfter(use{2, read}, use{0, write}, use{1, write})
	commitAfter(use{2, write}, use{0, write})
	require.Equal(t, [3][]string{{"SELECT", "REPLACE", "XA END", "XA PREPARE", "XA COMMIT"}, onePhase, {"SELECT", "INSERT", "REPLACE", "COMMIT", "DELETE"}},
		commitAfter(use{2, write}, use{1, read}, use{0, write}))
	require.Equal(t, []int{3, 3, 2}, b.balances())
	require.Empty(t, b.rows("decision"))

	other := b.process()
	s := other.begin()
	require.NoError(t, other.add(s, 2, 0, 1))
	require.NoError(t, other.add(s, 0, 0, 1))
	require.NoError(t, s.Commit(t.Context()))
	require.Len(t, b.rows("identity"), 1, "a later process adopts the table's identity")
}

// The link to one source breaks at a step, and the coordinator lives.
func TestLinkCutAtEachStep(t *testing.T) {
	t.Parallel()
	steps := []struct {
		source    int
		statement string
		after     bool
		commits   bool
	}{
		{0, "'decision'", true, false},
		{1, "XA END", false, false},
		{1, "XA PREPARE", true, false},
		{0, plainCommit, false, false},
		{0, plainCommit, true, true},
		{1, "XA COMMIT", false, true},
		{1, "XA COMMIT", true, true},
		{0, "DELETE FROM", false, true},
	}
	b := newBank(t)
	p := b.process()
	require.NoError(t, p.transfer(0, 0, 0))
	moved := 0
	for _, step := range steps {
		name := fmt.Sprintf("%+v", step)
		if step.after {
			p.taps[step.source].After(step.statement, (*testlink.Link).Cut)
		} else {
			p.taps[step.source].Before(step.statement, (*testlink.Link).Cut)
		}
		err := p.transfer(-2, 1, 1)
		if step.commits {
			require.NoError(t, err, name)
			moved++
		} else {
			require.ErrorAs(t, err, new(*fault.AbortedError), name)
			var failure *fault.SourceError
			require.ErrorAs(t, err, &failure, name)
			require.Equal(t, p.cluster.Name(step.source), failure.Source, name)
		}
		require.Zero(t, b.prepared(), name)
		require.Equal(t, []int{-2 * moved, moved, moved}, b.balances(), name)
	}
	p.coordinator.Sweep(t.Context())
	require.Empty(t, b.rows("decision"))
}

func TestLinkStallsAtCommit(t *testing.T) {
	t.Parallel()
	for _, step := range []struct {
		source    int
		statement string
		want      []int
	}{
		{1, "XA PREPARE", []int{0, 0, 0}},
		{0, plainCommit, []int{-1, 1, 0}},
		{1, "XA COMMIT", []int{-1, 1, 0}},
	} {
		t.Run(strings.TrimPrefix(step.statement, "\x03"), func(t *testing.T) {
			t.Parallel()
			b := newBank(t)
			p := b.process()
			s := p.begin()
			require.NoError(t, errors.Join(p.add(s, 0, 0, -1), p.add(s, 1, 0, 1)))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			p.taps[step.source].After(step.statement, func(link *testlink.Link) {
				link.Stall()
				cancel()
			})
			err := s.Commit(ctx)
			require.Equal(t, step.want[1] == 1, err == nil, "%v", err)
			b.recover()
			require.Equal(t, step.want, b.balances())
		})
	}
}

func TestOneWriterInDoubt(t *testing.T) {
	b := newBank(t)
	p := b.process()
	p.taps[0].After(plainCommit, (*testlink.Link).Cut)
	var doubt *fault.InDoubtError
	require.ErrorAs(t, p.transfer(5), &doubt)
	require.Equal(t, "a", doubt.Source)
	require.Equal(t, []int{5, 0, 0}, b.balances(), "it was applied, and once")
}

func TestDecisionTableReplaced(t *testing.T) {
	b := newBank(t)
	p := b.process()
	require.NoError(t, p.transfer(0, 0))
	for i, statement := range []string{"DROP TABLE ", "TRUNCATE TABLE "} {
		old := b.rows("identity")
		b.exec(0, statement+commit.TableName)
		require.ErrorAs(t, p.transfer(-1, 1), new(*fault.AbortedError))
		require.NoError(t, p.transfer(-1, 1))
		require.NotEqual(t, old, b.rows("identity"))
		require.Equal(t, []int{-1 - i, 1 + i, 0}, b.balances())
	}
}

func TestMissingGrantsAreNamed(t *testing.T) {
	b := newBank(t)
	user := testserver.UniqueName()
	b.exec(0, "CREATE USER "+user)
	t.Cleanup(func() { b.exec(0, "DROP USER "+user) })
	for _, database := range b.databases {
		b.exec(0, "GRANT SELECT, UPDATE ON "+database+".accounts TO "+user)
	}
	asUser := func(c *mysql.Config) { c.User, c.Passwd = user, "" }

	p := b.process(asUser)
	s := p.begin()
	require.NoError(t, p.run(s, 0, false, "SELECT * FROM accounts"))
	require.NoError(t, p.add(s, 1, 1, 7))
	require.NoError(t, s.Commit(t.Context()), "one writer needs no grant")
	require.NotEmpty(t, p.coordinator.Check(t.Context()).Problems)

	var grants []string
	for {
		// Global privileges reach new connections only.
		p = b.process(asUser)
		err := p.transfer(-1, 1)
		if err == nil {
			break
		}
		var missing *fault.GrantError
		require.ErrorAs(t, err, &missing)
		require.NotContains(t, grants, missing.Grant)
		require.NotContains(t, p.verbs(1), "XA PREPARE")
		require.Equal(t, []int{0, 7, 0}, b.balances())
		grants = append(grants, missing.Grant)
		b.exec(0, missing.Grant)
	}
	var want []string
	for _, database := range b.databases[:2] {
		want = append(want, "GRANT CREATE, SELECT, INSERT, DELETE ON `"+database+"`.shardmysql_commits TO `"+user+"`@`%`")
	}
	if !b.servers[0].MariaDB {
		want = append(want, "GRANT XA_RECOVER_ADMIN ON *.* TO `"+user+"`@`%`")
	}
	require.ElementsMatch(t, want, grants)

	// They suffice for recovery too.
	p.taps[1].Before("XA COMMIT", p.crash)
	require.NoError(t, p.transfer(-1, 1))
	other := b.process(asUser).coordinator
	pass := recovery(other)
	b.eventually("the branch is recovered", func() bool {
		pass(t.Context())
		return b.prepared() == 0
	})
	other.Sweep(t.Context())
	require.Equal(t, []int{-2, 9, 0}, b.balances())
	require.Empty(t, b.rows("decision"))
}
