package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// awkwardWrites run after the cases, on columns of every type.
var awkwardWrites = []statement{
	stmt("UPDATE orders SET id = id + 5001 WHERE id BETWEEN 80 AND 140"),
	stmt("UPDATE orders SET id = -id WHERE `rank` = ? ORDER BY name DESC, id LIMIT 20", 3),
	stmt("DELETE FROM orders ORDER BY legacy, ratio DESC, id LIMIT 30"),
	stmt("UPDATE orders SET amount = 0 WHERE score IS NULL ORDER BY status, dur DESC, id LIMIT ?", 25),
	stmt(`INSERT INTO orders SELECT id + 9001, user_id, created_at, paid_at, amount, score, ratio, big, exact, status, name, legacy, code, ` +
		"`rank`, dur, doc FROM orders WHERE id BETWEEN 200 AND 320"),
	stmt("DELETE i FROM items i JOIN orders o ON o.id = i.order_id JOIN users u ON u.id = o.user_id WHERE u.country = 'DE' AND i.qty = 2"),
	stmt("UPDATE items SET qty = 0 WHERE order_id IN (SELECT user_id FROM orders WHERE name = 'Zoe')"),
	stmt("UPDATE users SET country = 'FR' WHERE country = 'US' ORDER BY name DESC LIMIT 4"),
	stmt("DELETE FROM items WHERE id > 2500"),
}

func TestWriteCases(t *testing.T) {
	for _, layout := range testkit.Layouts {
		t.Run(layout.Name, func(t *testing.T) {
			f := layout.Fresh(t)
			pair := f.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
			// Each page leaves a bookmark, which the next write makes stale.
			pages := func() {
				for _, offset := range []int{40, 20} {
					pair.QueryOnce(t, "SELECT id, order_id, qty FROM items ORDER BY order_id, id LIMIT 20 OFFSET ?", offset)
					pair.QueryOnce(t, "SELECT id, `rank` FROM orders ORDER BY id LIMIT 20 OFFSET ?", offset)
				}
				pair.QueryOnce(t, "SELECT COUNT(*) FROM items")
			}
			pages()
			for _, c := range testkit.Writes(t) {
				pair.MayFail().Exec(t, c.SQL, c.Args...)
				pages()
			}
			for _, s := range awkwardWrites {
				pair.Exec(t, s.sql, s.args...)
				pages()
			}
			f.CheckTables(t, "orders", "items", "users")
		})
	}
}

// randomWrite returns a write whose outcome SQL defines. Ids and emails come
// from small ranges, so that rows often collide across shards.
func randomWrite(r *rand.Rand) statement {
	id := func() int { return 1 + r.IntN(14) }
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	rows := func(row func() []any) (string, []any) {
		var args []any
		count := 1 + r.IntN(4)
		for range count {
			args = append(args, row()...)
		}
		return strings.Repeat(", (?, ?)", count)[2:], args
	}
	email := func() any { return []any{nil, "a@x", "B@x", "b@x", "c@x", "d@x", "e@x"}[r.IntN(7)] }
	insert := func(table string, row func() []any, updates ...string) statement {
		list, args := rows(row)
		if verb := pick("INSERT", "INSERT IGNORE", "REPLACE", "", ""); verb != "" {
			return statement{verb + " INTO " + table + " VALUES " + list, args}
		}
		return statement{"INSERT INTO " + table + " VALUES " + list + " ON DUPLICATE KEY UPDATE " + pick(updates...), args}
	}
	where := func(columns ...string) string {
		return fmt.Sprintf(" WHERE %s %s %d", pick(columns...), pick("=", "=", "<", ">"), id())
	}
	limit := func(column string) string {
		return pick("", fmt.Sprintf(" ORDER BY %s %s, id LIMIT %d", column, pick("ASC", "DESC"), r.IntN(4)))
	}
	switch r.IntN(10) {
	case 0, 1:
		return insert("pets (id, owner_id)", func() []any { return []any{id(), id()} }, "age = age + 1", "owner_id = VALUES(owner_id)")
	case 2, 3:
		return insert("logins (id, email)", func() []any { return []any{id(), email()} }, "visits = visits + 1", "email = VALUES(email)")
	case 4:
		return insert("kinds (id, name)", func() []any { return []any{id(), email()} }, "n = n + 1")
	case 5:
		return stmt("UPDATE pets SET "+pick("owner_id = ?", "owner_id = (owner_id + ?) % 9", "age = ?")+where("id", "owner_id")+limit("age"), id())
	case 6:
		return stmt("UPDATE "+pick("pets", "logins")+" SET id = ?"+where("id")+" ORDER BY id LIMIT 1", id())
	case 7:
		return stmt("UPDATE logins SET email = ?"+where("id")+limit("visits"), email())
	case 8:
		return stmt("DELETE FROM pets" + where("id", "owner_id", "age") + limit("owner_id"))
	default:
		return stmt("DELETE FROM " + pick("logins", "kinds") + where("id") + limit("id"))
	}
}

func TestRandomWriteHistory(t *testing.T) {
	f := testkit.New(t, shopSpec)
	pair := f.Open(t, testkit.Access{Options: "paging=recent&staleness=1h"})
	conn := pair.Conn(t)
	r := rand.New(rand.NewPCG(4, 1))
	for step := range 150 {
		if r.IntN(8) == 0 {
			conn.MayFail().Exec(t, []string{"BEGIN", "BEGIN", "COMMIT", "ROLLBACK"}[r.IntN(4)])
		}
		s := randomWrite(r)
		conn.MayFail().Exec(t, s.sql, s.args...)
		for _, table := range []string{"pets", "logins"} {
			conn.QueryOnce(t, "SELECT * FROM "+table+" ORDER BY id LIMIT 20 OFFSET ?", step%3)
		}
	}
	conn.Exec(t, "COMMIT")
	checkShop(t, f)
}
