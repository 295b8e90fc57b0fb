package scan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// The last sort key is mostly an id that the caller selects anyway. A long
// stream does without its helper column, and so has less to decode.

// shownKey returns the result column, by index, that holds the last key under
// the key's own name and in the form of its helper, or -1.
func (b *orderBuilder) shownKey() int {
	last := len(b.terms) - 1
	if last < 0 || b.terms[last].item == nil || len(b.Scope.Top.Items) > 1 || !b.Order.Keys[last].OwnHelper() {
		return -1
	}
	key := b.terms[last].column
	i := slices.IndexFunc(b.outputs, func(o scope.Output) bool { return strings.EqualFold(o.Name, key) })
	if i < 0 || slices.ContainsFunc(b.outputs[i+1:], func(o scope.Output) bool { return o.Name == "" || strings.EqualFold(o.Name, key) }) {
		return -1
	}
	if column, ok := b.outputs[i].Expr.(*sqlparser.ColName); !ok || !column.Name.EqualString(key) {
		return -1
	}
	return i
}

func (s *Scan) omitsHelper(r Read) bool { return s.shown >= 0 && !r.KeysOnly && r.Take == exec.NoLimit }

func omitting(requests []request, helper bool) []request {
	for i := range requests {
		requests[i].omitsHelper = helper
	}
	return requests
}

// restoreHelper gives rows the last helper, which was omitted. It returns false if
// the key is not where it should be, as when another process has just moved a column of *.
func (s *Scan) restoreHelper(shards []exec.Rows) bool {
	for i, rows := range shards {
		names := rows.Names()
		if s.shown >= len(names) {
			return false
		}
		name := names[s.shown]
		name = name[strings.LastIndexByte(name, '.')+1:] // columnsWithAlias puts the table in front
		if !strings.EqualFold(name, s.terms[len(s.terms)-1].column) {
			return false
		}
		shards[i] = &repeatedColumn{Rows: rows, column: s.shown}
	}
	return true
}

// repeatedColumn is rows that have one of their columns again at the end.
type repeatedColumn struct {
	exec.Rows
	column int
}

func (e *repeatedColumn) Names() []string {
	names := e.Rows.Names()
	return append(slices.Clip(names), names[e.column])
}

func (e *repeatedColumn) Columns() []value.Field {
	columns := e.Rows.Columns()
	return append(slices.Clip(columns), columns[e.column])
}

func (e *repeatedColumn) Next(dest []driver.Value) error {
	last := len(dest) - 1
	err := e.Rows.Next(dest[:last])
	dest[last] = dest[e.column]
	return err
}
