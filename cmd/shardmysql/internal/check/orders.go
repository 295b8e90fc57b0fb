package check

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// largeTable is the number of rows from which a count takes long enough for advice.
const largeTable = 100_000

// orders asks the driver how it would find a deep page of each declared order, or
// if there is none and a large table has no journal, of the primary key's.
func (c *checker) orders(ctx context.Context, t *layout.Table, def *schema.Table, shards []Shard) {
	for _, mark := range t.Marks {
		order := "ORDER BY " + mark.Order
		if mark.Where != "" {
			order = "WHERE " + mark.Where + "\n" + order
		}
		technique, advice, err := c.explainDeepPage(ctx, t, order)
		order = strings.ReplaceAll(order, "\n", " ")
		switch {
		case err != nil:
			c.found(Error, Orders, t.Name, "%s fails: %v", order, err)
		case technique == exec.DeferredJoin:
			c.found(Warning, Orders, t.Name, "no index of every shard serves %s, so each page sorts the table: add one", order)
		case technique == exec.Plain:
			c.found(Warning, Orders, t.Name, "%s has no exact key bound, so it gets no marks: sort by plain columns of a table with a primary key", order)
		default:
			c.advise(t, order, advice)
		}
	}
	var rows int64
	for _, shard := range shards {
		rows += shard.Rows
	}
	if len(t.Marks) > 0 || t.Journal != nil || rows < largeTable || len(def.Primary) == 0 {
		return
	}
	var key []string
	for _, name := range def.Primary {
		key = append(key, sqltext.Quote(name))
	}
	if _, advice, err := c.explainDeepPage(ctx, t, "ORDER BY "+strings.Join(key, ", ")); err == nil {
		c.advise(t, "ORDER BY "+strings.Join(def.Primary, ", "), advice)
	}
}

func (c *checker) advise(t *layout.Table, order string, advice []string) {
	for _, text := range advice {
		c.found(Advice, Paging, t.Name, "for a deep page of %s, %s", order, text)
	}
}

func (c *checker) explainDeepPage(ctx context.Context, t *layout.Table, order string) (first exec.Technique, advice []string, err error) {
	rows, err := c.DB.QueryContext(ctx, fmt.Sprintf("EXPLAIN SHARDS SELECT * FROM %s %s\nLIMIT 10 OFFSET 1000000000", sqltext.Quote(t.Name), order))
	if err != nil {
		return "", nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var technique exec.Technique
		var step, text, ignored string
		if err := rows.Scan(&step, &technique, &ignored, &ignored, &text, &ignored); err != nil {
			return "", nil, err
		}
		if first = cmp.Or(first, technique); step == "advice" {
			advice = append(advice, text)
		}
	}
	return first, advice, rows.Err()
}
