package topology_test

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/topology"
)

// assertPlacements checks lines of the form "table key... source.table".
func assertPlacements(t *testing.T, top *topology.Topology, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		words := strings.Fields(line)
		placement, err := top.Placement(words[0])
		require.NoError(t, err)
		var keys []driver.Value
		for _, word := range words[1 : len(words)-1] {
			keys = append(keys, keyOf(t, word))
		}
		shard, err := placement.ShardOf(keys...)
		require.NoError(t, err, line)
		assert.Equal(t, words[len(words)-1], shard.Source+"."+shard.Table, line)
	}
}

// keyOf reads an integer, a date, a time, or quoted text with _ for a space.
func keyOf(t *testing.T, word string) driver.Value {
	t.Helper()
	if text, ok := strings.CutPrefix(word, "'"); ok {
		return strings.ReplaceAll(strings.TrimSuffix(text, "'"), "_", " ")
	}
	if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(word, 10, 64); err == nil {
		return n
	}
	if day, err := time.Parse(time.DateOnly, word); err == nil {
		return day
	}
	at, err := time.Parse(time.RFC3339, word)
	require.NoError(t, err)
	return at
}

func TestVersion1KeepsItsPlacements(t *testing.T) {
	t.Setenv("DB_PASSWORD", "secret")
	top, err := topology.Load("testdata/version1.yaml")
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/version1.txt")
	require.NoError(t, err)
	assertPlacements(t, top, string(want))
	assert.Equal(t, []topology.Mark{{Order: "created_at DESC, id DESC", Where: "deleted_at IS NULL", Refresh: 30 * time.Second}}, top.Tables["orders"].Marks)

	expanded, err := top.Expand()
	require.NoError(t, err)
	assertPlacements(t, expanded, string(want))
	assert.Equal(t, topology.Source{Name: "c1", DSN: "app:secret@tcp(db-c:3306)/shop_1?parseTime=true"}, expanded.Sources[3])
}

func TestKeysWithoutAShard(t *testing.T) {
	t.Setenv("DB_PASSWORD", "secret")
	top, err := topology.Load("testdata/version1.yaml")
	require.NoError(t, err)
	for _, c := range []struct {
		table string
		keys  []driver.Value
		want  string
	}{
		{"orders", []driver.Value{"7"}, "a text key needs a hash"},
		{"orders", []driver.Value{nil}, "not <nil>"},
		{"orders", []driver.Value{1, 2}, "chosen by 1 keys, not 2"},
		{"sessions", []driver.Value{"é"}, "only printable ASCII"},
		{"logs", []driver.Value{1, time.Date(2025, 2, 28, 23, 0, 0, 0, time.UTC)}, "logs.created_at: 2025-03-01 lies outside the periods of the shards, which run from 2024-11-01 to 2025-02-28"},
		{"ticks", []driver.Value{0}, "outside the periods"},
	} {
		placement, err := top.Placement(strings.ToUpper(c.table))
		require.NoError(t, err)
		_, err = placement.ShardOf(c.keys...)
		assert.ErrorContains(t, err, c.want)
	}
	_, err = top.Placement("users")
	assert.ErrorContains(t, err, "no sharded table users")
}

func TestRuleGivenAsAFunction(t *testing.T) {
	errOdd := errors.New("odd key")
	var got driver.Value
	top := topology.Topology{
		Sources: []topology.Source{{Name: "a", DSN: "/shop"}},
		Tables: map[string]topology.Table{"t": {Key: "k", Shards: []string{"a.t{0..1}"}, Rule: topology.Rule{
			Func: func(key driver.Value) (int, error) {
				switch got = key; key {
				case "fail":
					return 0, errOdd
				case "far":
					return 2, nil
				}
				return 1, nil
			},
		}}},
	}
	placement, err := top.Placement("t")
	require.NoError(t, err)
	noon := time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	for key, want := range map[driver.Value]driver.Value{int8(-7): int64(-7), uint64(7): int64(7), uint64(1 << 63): uint64(1 << 63), "x": "x", noon: noon} {
		shard, err := placement.ShardOf(key)
		require.NoError(t, err)
		assert.Equal(t, "t1", shard.Table)
		assert.Equal(t, want, got)
	}
	_, err = placement.ShardOf("fail")
	require.ErrorIs(t, err, errOdd)
	_, err = placement.ShardOf("far")
	assert.ErrorContains(t, err, "gave shard 2, and they are numbered 0 to 1")
}

func ExamplePlacement_ShardOf() {
	t := topology.Topology{
		Sources: []topology.Source{{Name: "a", DSN: "app@tcp(db-a)/shop"}, {Name: "b", DSN: "app@tcp(db-b)/shop"}},
		Tables: map[string]topology.Table{
			"orders": {Key: "id", Rule: topology.Rule{Kind: topology.Mod}, Shards: []string{"{a,b}.orders_{0..3}"}, Deal: "turns"},
		},
	}
	orders, err := t.Placement("orders")
	if err != nil {
		panic(err)
	}
	fmt.Println(orders.ShardOf(7))
	// Output: {b orders_3} <nil>
}
