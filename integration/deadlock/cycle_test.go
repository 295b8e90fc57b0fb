package deadlock_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func add(id int) string {
	return fmt.Sprintf("UPDATE accounts SET balance = balance + 1 WHERE id = %d", id)
}

// member is a transaction that has run some statements, and is about to wait in one more.
type member struct {
	client
	then string
	// adds is what it adds to the total, if it commits.
	adds int
	done <-chan outcome
}

// begin runs all but the last of the statements in a transaction.
func begin(c client, statements ...string) *member {
	last := len(statements) - 1
	c.do(append([]string{"BEGIN"}, statements[:last]...)...)
	return &member{client: c, then: statements[last], adds: strings.Count(strings.Join(statements, ""), "balance + 1")}
}

func (m *member) proceed() *member {
	if m.done == nil {
		m.done = m.start(m.then, "COMMIT")
	}
	return m
}

// settle lets the members go on, and returns the victims. None of those rolls
// back, so the others can finish only if the driver has.
func (b *bank) settle(members ...*member) (victims []*member) {
	b.Helper()
	for _, m := range members {
		m.proceed()
	}
	total := 0
	for _, m := range members {
		if o := await(b, m.done); o == succeeded {
			total += m.adds
		} else {
			require.Equal(b, deadlocked, o)
			victims = append(victims, m)
		}
	}
	require.Equal(b, total, b.total())
	return victims
}

func (b *bank) oneVictim(members ...*member) *member {
	b.Helper()
	victims := b.settle(members...)
	require.Len(b, victims, 1)
	return victims[0]
}

// cycles each have one victim, with any grants. They get two programs.
var cycles = map[string]func(b *bank, p, q program){
	"two transactions": func(b *bank, p, q program) {
		victim := b.oneVictim(begin(p.client(b), add(0), add(1)), begin(q.client(b), add(1), add(0)))
		require.Contains(b, victim.run(add(2)), "1213", "the transaction is over")
		victim.do("ROLLBACK", "BEGIN", add(0), add(1), "COMMIT")
		require.Equal(b, 4, b.total())
	},
	"three transactions": func(b *bank, p, q program) {
		b.oneVictim(begin(p.client(b), add(0), add(1)), begin(q.client(b), add(1), add(2)), begin(q.client(b), add(2), add(0)))
	},
	"a plain client and a transaction on one source": func(b *bank, p, q program) {
		plain, alone := begin(b.plain(0), add(0), add(3)), begin(p.client(b), add(4), add(1))
		victim := b.oneVictim(begin(p.client(b), add(1), add(0)), plain, begin(q.client(b), add(3), add(4)), alone)
		require.NotContains(b, []*member{plain, alone}, victim)
	},
	"inserted rows": func(b *bank, p, q program) {
		b.oneVictim(begin(p.client(b), "INSERT INTO accounts VALUES (300, 0)", "SELECT * FROM accounts WHERE id = 301 FOR UPDATE"),
			begin(q.client(b), "INSERT INTO accounts VALUES (301, 0)", "SELECT * FROM accounts WHERE id = 300 FOR UPDATE"))
	},
	"shared locks": func(b *bank, p, q program) {
		b.oneVictim(begin(p.client(b), "SELECT * FROM accounts WHERE id = 0 LOCK IN SHARE MODE", add(1)),
			begin(q.client(b), "SELECT * FROM accounts WHERE id = 1 LOCK IN SHARE MODE", add(0)))
	},
	"serializable reads in parallel": func(b *bank, p, q program) {
		one, other := p.client(b), q.client(b)
		one.do("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
		other.do("SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE")
		b.oneVictim(begin(one, add(0), "SELECT * FROM accounts WHERE id IN (1, 2)"), begin(other, add(1), add(2), "SELECT * FROM accounts WHERE id = 0"))
	},
	"a write of its own on several shards": func(b *bank, p, q program) {
		transaction := begin(p.client(b), add(1), add(0))
		write := &member{adds: 2, done: q.client(b).start("UPDATE accounts SET balance = balance + 1 WHERE id IN (0, 1)")}
		b.awaitRunning(1, 1, 2)
		b.oneVictim(transaction, write)
	},
	"a locking read on several shards": func(b *bank, p, q program) {
		transaction := begin(p.client(b), add(1), add(0))
		read := begin(q.client(b), "SELECT * FROM accounts WHERE id IN (0, 1) FOR UPDATE").proceed()
		b.awaitRunning(1, 1, 2)
		b.oneVictim(transaction, read)
	},
	"a commit": func(b *bank, p, q program) {
		committer := p.client(b)
		committer.do("BEGIN", "DELETE FROM accounts WHERE id = 3", "DELETE FROM accounts WHERE id = 4", "COMMIT")
		// The older transaction gives way last.
		older := begin(q.client(b), "SELECT * FROM shardmysql_commits FOR UPDATE", "DO SLEEP(1.1)", add(1))
		b.oneVictim(older, begin(committer, add(0), add(1), "COMMIT"))
	},
}

func TestCycleHasOneVictim(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*bank, grants){}
	for name, cycle := range cycles {
		tests[name] = func(b *bank, g grants) { cycle(b, b.here(g), b.here(g)) }
	}
	tests["within one program"] = func(b *bank, g grants) {
		p := b.here(g)
		cycles["three transactions"](b, p, p)
	}
	eachMethod(t, tests)
}

func TestCycleAcrossProcesses(t *testing.T) {
	t.Parallel()
	cases, wait := newCases(t)
	defer wait()
	for name, setting := range map[string]struct {
		servers         func(testing.TB) []*testserver.Server
		here, elsewhere grants
	}{
		"exact":                  {separate, exact, exact},
		"exact on one server":    {together, exact, exact},
		"no grant":               {separate, noGrant, noGrant},
		"no grant on one server": {together, noGrant, noGrant},
		"mixed":                  {separate, exact, noGrant},
		"grants on some sources": {separate, "a", "bc"},
	} {
		cases.run(name, func(t *testing.T) {
			b := newBank(t, setting.servers(t))
			p, q := b.here(setting.here), b.elsewhere(setting.elsewhere)
			for _, cycle := range []string{"two transactions", "three transactions"} {
				cycles[cycle](b, p, q)
				b.reset()
			}
		})
	}
}

// BenchmarkCycle gives the time from the statement that closes a cycle to the victim's error.
func BenchmarkCycle(b *testing.B) {
	for name, g := range map[string][2]grants{"exact": {exact, exact}, "no grant": {noGrant, noGrant}, "mixed": {exact, noGrant}} {
		for _, length := range []int{2, 3} {
			b.Run(fmt.Sprintf("%s/%d sources", name, length), func(b *testing.B) {
				bank := newBank(b, separate(b))
				clients := []client{bank.here(g[0]).client(b), bank.elsewhere(g[1]).client(b), bank.elsewhere(g[1]).client(b)}[:length]
				var total, worst time.Duration
				for b.Loop() {
					var members []*member
					for i, c := range clients {
						members = append(members, begin(c, add(i), add((i+1)%length)))
					}
					began, ends := time.Now(), make(chan time.Duration, length)
					for _, m := range members {
						go func() {
							m.run(m.then)
							took := time.Since(began)
							m.run("ROLLBACK")
							ends <- took
						}()
					}
					took := time.Hour
					for range members {
						took = min(took, <-ends)
					}
					total, worst = total+took, max(worst, took)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(total.Seconds()/float64(b.N), "s/cycle")
				b.ReportMetric(worst.Seconds(), "s/worst")
			})
		}
	}
}
