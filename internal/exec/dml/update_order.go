package dml

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// A server checks unique values row by row, so SET id = id + 1 fails on the
// second row's id, though that row would give it up. The shards are updated one
// after another, and see no such clash between them. The driver finds it from
// the rows' entries before and after.

// spanningIndex is a unique index in which an update can give a row the value
// of a row on another shard.
type spanningIndex struct {
	uniqueIndex
	// entry is the SQL for a row's value: a part that is equal where the index
	// calls values equal, a colon, and the value as an error shows it.
	entry string
}

// changedSpanning leaves out indexes on expressions, which hold the shard key or are refused.
func (t *target) changedSpanning() []spanningIndex {
	var indexes []spanningIndex
	for _, u := range t.unique {
		if !u.global && !t.changesKey() || !slices.ContainsFunc(u.columns, func(c *schema.Column) bool { return t.changes(c.Name) }) {
			continue
		}
		entry := "CAST(CONCAT("
		for _, column := range u.columns {
			entry += "HEX(" + compared(column) + "), ',', "
		}
		indexes = append(indexes, spanningIndex{u, entry + "':', CAST(CONCAT_WS('-', " + columnList(u.columns) + ") AS BINARY)) AS BINARY)"})
	}
	return indexes
}

// compared returns the SQL for the bytes by which an index compares a column.
func compared(column *schema.Column) string {
	name := sqltext.Quote(column.Name)
	switch {
	case column.Collation == "" || column.Members != nil:
		return "CAST(" + name + " AS BINARY)"
	case strings.Contains(column.Collation, "_0900_"), strings.Contains(column.Collation, "_nopad"):
		return "WEIGHT_STRING(" + name + ")"
	}
	return "WEIGHT_STRING(RTRIM(" + name + "))"
}

// turn says where and when a row is updated.
type turn struct{ shard, position int }

// indexValue is a value of the spanning index with a number.
type indexValue struct {
	index int
	value string
}

type taking struct {
	indexValue
	turn
	shown string
}

// uniqueChanges is what an update has done to unique values.
type uniqueChanges struct {
	global uniqueValues
	// given holds the values that rows gave up, and taken those that they got.
	given map[indexValue]turn
	taken []taking
}

// note takes a row's entries before and after its update. One with a NULL is nil.
func (c *uniqueChanges) note(index int, before, after driver.Value, at turn) {
	if c.given == nil {
		c.given = map[indexValue]turn{}
	}
	if entry, ok := before.([]byte); ok {
		value, _, _ := strings.Cut(string(entry), ":")
		c.given[indexValue{index, value}] = at
	}
	if entry, ok := after.([]byte); ok {
		value, shown, _ := strings.Cut(string(entry), ":")
		c.taken = append(c.taken, taking{indexValue{index, value}, at, shown})
	}
}

// enforce returns MySQL's error if a row took a value that another still held in its turn.
func (c *uniqueChanges) enforce(ctx context.Context, call *exec.Call, t *table, spanning []spanningIndex) error {
	slices.SortStableFunc(c.taken, func(a, b taking) int { return a.position - b.position })
	for _, taker := range c.taken {
		if giver, ok := c.given[taker.indexValue]; ok && giver.shard != taker.shard && giver.position > taker.position {
			return t.duplicateError(spanning[taker.index].uniqueIndex, taker.shown)
		}
	}
	return c.global.enforce(ctx, call, t)
}
