package layout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/topology"
)

func TestLayout(t *testing.T) {
	top, err := topology.Parse([]byte(`
sources: [{name: a, dsn: /one}, {name: b, dsn: /two}]
tables:
  Orders:   {key: id, rule: mod, marks: [{order: id}]}
  items:    {key: order_id, rule: MOD, shards: [a.i0, b.i1]}
  flipped:  {key: id, rule: mod, shards: [b, a]}
  hashed:   {key: id, rule: mod, hash: crc32}
  events:   {key: id, rule: range, bounds: [16]}
  alike:    {key: id, rule: range, bounds: [0x10]}
  shifted:  {key: id, rule: range, bounds: [17]}
  returns:  {key: id, rule: range, bounds: [5, 9], assign: [0, 1, 0]}
  slotted:  {key: id, rule: range, slots: 8}
  months:   {key: at, rule: month, from: 2024}
  later:    {key: at, rule: month, from: 2025}
  cycled:   {key: at, rule: month, from: 2024, cycle: true}
  two:      {source: {key: user_id, rule: mod}, key: at, rule: year, from: 2024, shards: "{a,b}.two{0..1}"}
  twice:    {source: {key: ID, rule: mod}, key: id, rule: mod, shards: "{a,b}.twice{0..2}"}
  users:    {broadcast: true}
  regions:  {broadcast: true}
`))
	require.NoError(t, err)
	l, err := layout.New(top)
	require.NoError(t, err)

	assert.Equal(t, "two", l.Sources[1].Config.DBName)
	assert.Equal(t, []layout.Mark{{Order: "id", Refresh: time.Minute}}, l.Table("ORDERS").Marks)
	assert.Equal(t, []layout.Shard{{Source: 0, Table: "users"}, {Source: 1, Table: "users"}}, l.Table("users").Shards)
	assert.Equal(t, []string{"user_id", "at"}, l.Table("two").Keys)
	assert.Equal(t, []string{"ID"}, l.Table("twice").Keys)
	assert.Nil(t, l.Table("other"))
	assert.Equal(t, []layout.Shard{{Table: "other"}}, l.Unsharded("other").Shards)

	var spread, ordered, colocated []string
	for i, table := range l.Tables() {
		if table.Spread() {
			spread = append(spread, table.Name)
		}
		if table.Ordered() {
			ordered = append(ordered, table.Name)
		}
		for _, other := range l.Tables()[:i] {
			if table.Colocated(other) {
				colocated = append(colocated, other.Name+" "+table.Name)
			}
		}
	}
	assert.Equal(t, []string{"Orders", "flipped", "hashed", "items", "slotted", "twice", "two"}, spread)
	assert.Equal(t, []string{"alike", "events", "later", "months", "shifted"}, ordered)
	assert.Equal(t, []string{"alike events", "Orders items"}, colocated)

	_, err = layout.New(nil)
	assert.ErrorContains(t, err, "topology: is missing")
}
