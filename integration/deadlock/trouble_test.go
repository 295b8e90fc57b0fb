package deadlock_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testlink"
)

func TestCycleIsFoundDespite(t *testing.T) {
	t.Parallel()
	two := cycles["two transactions"]
	eachMethod(t, map[string]func(*bank, grants){
		"odd settings": func(b *bank, g grants) {
			p := b.open(b.dsn(g, "&sql_select_limit=0&sql_safe_updates=1&max_join_size=1&timestamp=1000&character_set_results=latin1"))
			two(b, p, p)
		},
		"read committed": func(b *bank, g grants) {
			variable := "transaction_isolation"
			if b.servers[0].MariaDB {
				variable = "tx_isolation"
			}
			p := b.open(b.dsn(g, "&"+variable+"=%27READ-COMMITTED%27"))
			two(b, p, p)
		},
		"a small budget": func(b *bank, g grants) {
			two(b, b.open(b.dsn(g, "")+" maxConns=2"), b.open(b.dsn(g, "")+" maxConns=2"))
		},
		"a source that hangs": func(b *bank, g grants) {
			proxy := testlink.NewProxy(b, b.servers[2].Addr)
			p := b.open(strings.Replace(b.dsn(g, ""), "("+b.servers[2].Addr+")", "("+proxy.Addr+")", 1))
			p.client(b).do("SELECT COUNT(*) FROM accounts")
			proxy.Set(testlink.Stall)
			defer proxy.Set(testlink.Healthy)
			b.oneVictim(begin(p.client(b), add(0), add(1)), begin(p.client(b), add(1), add(0)))
		},
		"a lock that a function takes": func(b *bank, g grants) {
			b.exec(b.direct[0], "CREATE TABLE counter (id INT PRIMARY KEY, n INT)", "INSERT INTO counter VALUES (1, 0)",
				"CREATE FUNCTION bump() RETURNS INT MODIFIES SQL DATA BEGIN UPDATE counter SET n = n + 1 WHERE id = 1; RETURN 1; END")
			routines := "SHOW_ROUTINE ON *.*"
			if b.servers[0].MariaDB {
				routines = "SELECT ON mysql.proc"
			}
			p := b.open(b.dsn(g, "", "EXECUTE ON {db}.*", routines))
			// The older gives way last, and MySQL lets the account KILL nothing that runs as another.
			b.oneVictim(begin(p.client(b), "SELECT bump()", "DO SLEEP(1.1)", add(1)), begin(p.client(b), add(1), "SELECT bump()"))
		},
		"schema changes in it": func(b *bank, g grants) {
			p := b.open(b.dsn(g, "", "TRIGGER ON {db}.*"))
			members := []*member{begin(p.client(b), add(0), add(4)), begin(p.client(b), add(1), add(3))}
			for source := range 2 {
				members = append(members, &member{done: b.plain(source).start("ALTER TABLE accounts COMMENT 'changed'")})
				b.awaitRunning(source, 1, 1)
			}
			b.oneVictim(members...)
		},
	})
}

// It is not parallel, since it makes the other tests' programs guess too.
func TestCycleIsFoundWhileTheWaitsAreKeptOutOfDate(t *testing.T) {
	b := newBank(t, separate(t))
	var poller sync.WaitGroup
	defer poller.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	poller.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			_, err := b.servers[0].Root.Exec("SELECT COUNT(*) FROM information_schema.INNODB_TRX")
			assert.NoError(t, err)
		}
	})
	cycles["two transactions"](b, b.here(exact), b.here(exact))
}

// A flag that was left up would make victims of later, lone waits.
func TestNothingIsLeftOfACycle(t *testing.T) {
	t.Parallel()
	eachMethod(t, map[string]func(*bank, grants){
		"that was broken": func(b *bank, g grants) {
			p, q := b.here(g), b.here(g)
			b.oneVictim(begin(p.client(b), add(0), add(1)), begin(q.client(b), add(1), add(0)))
			b.eventually("no connection is flagged", func() bool {
				return b.number(b.direct[0], "SELECT COUNT(*) FROM information_schema.PROCESSLIST "+
					"WHERE DB = DATABASE() AND IS_USED_LOCK(CONCAT('shardmysql_stalled_', LOWER(HEX(ID))))") == 0
			})
			b.reset()
			b.noVictim([]int{0}, begin(p.client(b), add(1), add(0)))
		},
		"whose partner died": func(b *bank, g grants) {
			q := b.elsewhere(g)
			release := b.hold(1)
			begin(q.client(b), add(3), add(1)).proceed()
			b.awaitRunning(1, 1, 2)
			require.NoError(b, q.process.Kill())
			release()
			b.noVictim([]int{0}, begin(b.here(g).client(b), add(4), add(0)))
		},
	})
}

// A KILL that hit a later statement would show as another error, or in the total.
func TestTransfersInAnyOrder(t *testing.T) {
	t.Parallel()
	const workers, transfers, accounts = 6, 2, 4
	b := newBank(t, separate(t))
	programs := []program{b.here(exact), b.here(noGrant), b.elsewhere(exact)}
	var group sync.WaitGroup
	var victims atomic.Int64
	for worker := range workers {
		c, random := programs[worker%len(programs)].client(b), rand.New(rand.NewPCG(1, uint64(worker)))
		group.Go(func() {
			for range transfers {
				order := random.Perm(accounts)
				for o := deadlocked; o == deadlocked; {
					if o = <-c.start("BEGIN", add(order[0]), "DO SLEEP(0.05)", add(order[1]), "COMMIT"); o != succeeded {
						victims.Add(1)
						assert.Equal(t, deadlocked, o)
						assert.Equal(t, succeeded, c.run("ROLLBACK"))
					}
				}
			}
		})
	}
	group.Wait()
	t.Logf("%d victims", victims.Load())
	require.Equal(t, 2*workers*transfers, b.total())
}
