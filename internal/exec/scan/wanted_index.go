package scan

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// WantedIndex returns the parts of an index that would give the order and hold the
// filter's columns. It returns "" if the table has one, or if none can be named.
func (s *Scan) WantedIndex() string {
	q, filter := s.Query, CountedBy(s.Call, s.Select, s.Scope)
	if !oneTable(q.Select, q.Scope) || q.Grouped || len(q.terms) == 0 || slices.ContainsFunc(q.terms, func(t term) bool { return t.item == nil }) {
		return ""
	}
	item := q.terms[0].item
	def, fixed := item.Table.Def, q.Scope.Top.Constants(item)
	if slices.ContainsFunc(def.Indexes, func(index schema.Index) bool {
		held := slices.Concat(index.WholeColumns(), def.Primary)
		return q.inOrder(def, index, fixed) &&
			(index.Name == "PRIMARY" || !slices.ContainsFunc(filter.Columns, func(column string) bool { return !sqltext.ContainsName(held, column) }))
	}) {
		return ""
	}
	var columns, parts []string
	add := func(column, direction string) {
		if !sqltext.ContainsName(columns, column) {
			columns, parts = append(columns, column), append(parts, column+direction)
		}
	}
	for _, column := range filter.Columns {
		if sqltext.ContainsName(fixed, column) {
			add(column, "")
		}
	}
	for _, t := range q.terms {
		if t.desc != q.terms[0].desc {
			add(t.column, " DESC")
		}
		add(t.column, "")
	}
	for _, column := range filter.Columns {
		add(column, "")
	}
	if own := len(parts) - len(def.Primary); own > 0 && slices.Equal(parts[own:], def.Primary) {
		parts = parts[:own] // InnoDB adds them
	}
	return strings.Join(parts, ", ")
}
