package deadlock_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// longWait is in seconds: well past the time in which a cycle is broken.
const longWait = 3

func eachMethod(t *testing.T, tests map[string]func(b *bank, g grants)) {
	cases, wait := newCases(t)
	defer wait()
	for name, test := range tests {
		for method, g := range map[string]grants{"exact": exact, "no grant": noGrant} {
			cases.run(name+", "+method, func(t *testing.T) { test(newBank(t, separate(t)), g) })
		}
	}
}

// hold locks an account past the driver, until the returned function is called.
func (b *bank) hold(id int) (release func()) {
	c := b.plain(id % 3)
	c.do("BEGIN", add(id))
	return func() { c.do("ROLLBACK") }
}

// noVictim lets members wait long for accounts that are held, on the sources given.
func (b *bank) noVictim(held []int, members ...*member) {
	b.Helper()
	var releases []func()
	for _, id := range held {
		releases = append(releases, b.hold(id))
	}
	for _, m := range members {
		m.proceed()
	}
	for _, id := range held {
		b.awaitRunning(id%3, 1, longWait)
	}
	for _, release := range releases {
		release()
	}
	require.Empty(b, b.settle(members...))
}

func TestLongWaitIsLeftAlone(t *testing.T) {
	t.Parallel()
	eachMethod(t, map[string]func(*bank, grants){
		"alone": func(b *bank, g grants) {
			b.noVictim([]int{0}, begin(b.here(g).client(b), add(1), add(2), add(0)))
		},
		"alone on two sources at once": func(b *bank, g grants) {
			c := b.here(g).client(b)
			c.do("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
			b.noVictim([]int{0, 1}, begin(c, add(3), add(4), "SELECT * FROM accounts WHERE id IN (0, 1)"))
		},
		"in a chain": func(b *bank, g grants) {
			p, q := b.here(g), b.here(g)
			b.noVictim([]int{0}, begin(p.client(b), add(1), add(0)), begin(q.client(b), add(2), add(1)), begin(q.client(b), add(4), add(0)))
		},
		"opposite, after plain reads": func(b *bank, g grants) {
			p := b.here(g)
			b.noVictim([]int{0, 1}, begin(p.client(b), "SELECT * FROM accounts WHERE id = 3", add(1)), begin(p.client(b), add(4), add(0)))
		},
		"opposite, after an earlier transaction": func(b *bank, g grants) {
			p := b.here(g)
			c := p.client(b)
			c.do("BEGIN", add(3), add(7), "ROLLBACK")
			b.noVictim([]int{0, 1}, begin(c, "SELECT * FROM accounts WHERE id = 3", add(1)), begin(p.client(b), add(4), add(0)))
		},
	})
}

func TestSleepingStatementsAreLeftAlone(t *testing.T) {
	t.Parallel()
	slow := func(id int) string {
		return fmt.Sprintf("%s AND SLEEP(%d) + balance = 0", add(id), longWait)
	}
	eachMethod(t, map[string]func(*bank, grants){"opposite": func(b *bank, g grants) {
		p := b.here(g)
		require.Empty(b, b.settle(begin(p.client(b), add(0), slow(1)), begin(p.client(b), add(4), slow(3))))
	}})
}

func TestOnlyACycleHasAVictim(t *testing.T) {
	t.Parallel()
	cases, wait := newCases(t)
	defer wait()
	cases.run("opposite waits for others", func(t *testing.T) {
		b := newBank(t, separate(t))
		b.noVictim([]int{0, 1}, begin(b.here(exact).client(b), add(3), add(1)), begin(b.here(exact).client(b), add(4), add(0)))
	})
	cases.run("queues behind a cycle", func(t *testing.T) {
		b := newBank(t, separate(t))
		p, q := b.here(exact), b.here(exact)
		one, other := begin(p.client(b), add(0), add(6), add(1)), begin(q.client(b), add(1), add(7), add(0))
		members := []*member{one, other}
		for i := range 4 {
			members = append(members, begin(p.client(b), add(30+3*i), add(7)).proceed(), begin(q.client(b), add(61+3*i), add(6)).proceed())
		}
		b.awaitRunning(0, 4, 1)
		require.Contains(t, []*member{one, other}, b.oneVictim(members...))
	})
	cases.run("a bystander on a longer cycle", func(t *testing.T) {
		b := newBank(t, separate(t))
		p := b.here(exact)
		const share = "SELECT * FROM accounts WHERE id = 0 LOCK IN SHARE MODE"
		one, other := begin(p.client(b), add(3), share, add(1)), begin(p.client(b), add(1), add(4), add(0))
		// It is the youngest, and the other waits for it too, but its end would leave the first two as they are.
		bystander := begin(p.client(b), add(6), share, add(2))
		link := begin(p.client(b), add(2), add(3))
		victim := b.oneVictim(one.proceed(), other.proceed(), bystander, link)
		require.Contains(t, []*member{one, other}, victim)
	})
	cases.run("a plain client on two sources of one server", func(t *testing.T) {
		b := newBank(t, together(t))
		b.oneVictim(begin(b.here(exact).client(b), add(1), add(0)),
			begin(b.plain(0), add(0), "UPDATE "+b.databases[1]+".accounts SET balance = balance + 1 WHERE id = 1"))
	})
	cases.run("a queue in one direction, with no grant", func(t *testing.T) {
		b := newBank(t, separate(t))
		p, q := b.here(noGrant), b.here(noGrant)
		one, other := begin(p.client(b), add(0), add(1)), begin(q.client(b), add(1), add(3), add(0))
		other.do(add(4))
		other.adds++
		members := []*member{one, other}
		for i := range 4 {
			members = append(members, begin(p.client(b), add(30+3*i), add(4)).proceed())
		}
		b.awaitRunning(1, 4, 1)
		b.oneVictim(members...)
	})
}

func TestVictimKeepsItsSession(t *testing.T) {
	t.Parallel()
	eachMethod(t, map[string]func(*bank, grants){"named locks": func(b *bank, g grants) {
		p := b.here(g)
		var members []*member
		for i := range 2 {
			c := p.client(b)
			c.do(fmt.Sprintf("SELECT GET_LOCK('%s_%d', 0)", b.databases[0], i))
			members = append(members, begin(c, add(i), add(1-i)))
		}
		b.oneVictim(members...).do("ROLLBACK")
		for i, m := range members {
			require.Equal(b, 1, b.number(b.direct[0], "SELECT IS_USED_LOCK(?) IS NOT NULL", fmt.Sprintf("%s_%d", b.databases[0], i)))
			// This overflows unless the caller's is the connection's only lock.
			m.do("SELECT ~0 + ABS(RELEASE_ALL_LOCKS() - 1)")
		}
	}})
}

// The docs say so. Rows 1 and 3 lie in the opposite order of their ids.
func TestLockingInOneStatementAvoidsDeadlocks(t *testing.T) {
	t.Parallel()
	b := newBank(t, together(t))
	p := b.here(exact)
	const rounds = 30
	var locking, writing []string
	for range rounds {
		locking = append(locking, "BEGIN", "SELECT id FROM accounts WHERE id IN (1, 3) FOR UPDATE", add(1), add(3), "COMMIT")
		writing = append(writing, "UPDATE accounts SET balance = balance + 1 WHERE id IN (1, 3)")
	}
	require.Empty(t, b.settle(&member{adds: 2 * rounds, done: p.client(b).start(locking...)}, &member{adds: 2 * rounds, done: p.client(b).start(writing...)}))
}
