package scan

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// chooseIndex sets Indexed, and index where one is sure to be the best plan for
// a short read. Left to themselves the servers miss it: MySQL sorts a small
// shard, and MariaDB seeks to a filter's constant but not on to the key bound.
func (q *Query) chooseIndex() {
	if len(q.terms) == 0 || q.terms[0].item == nil || q.terms[0].item.Table == nil {
		return
	}
	item := q.terms[0].item
	def, fixed := item.Table.Def, q.Scope.Top.Constants(item)
	// A FROM that ends in a parenthesis has the caller's own index hint.
	free := oneTable(q.Select, q.Scope) && q.Select.Lock.Empty() &&
		!q.Select.Is(q.Select.From.To-1, ")") && !strings.Contains(q.Select.SQL, "/*+")
	for _, index := range def.Indexes {
		if !q.inOrder(def, index, fixed) {
			continue
		}
		q.Indexed = true
		if free && q.index == "" && q.bestIndex(def, index, fixed) {
			q.index = index.Name
		}
	}
}

// inOrder reports whether an index's parts, less those that WHERE fixes, are
// the sort keys.
func (q *Query) inOrder(def *schema.Table, index schema.Index, fixed []string) bool {
	item := q.terms[0].item
	terms := slices.DeleteFunc(slices.Clone(q.terms), func(t term) bool { return t.item == item && sqltext.ContainsName(fixed, t.column) })
	parts := slices.Clone(index.Parts)
	for _, column := range def.Primary { // InnoDB ends every index with these
		if !slices.ContainsFunc(parts, func(p schema.IndexPart) bool { return strings.EqualFold(p.Column, column) }) {
			parts = append(parts, schema.IndexPart{Column: column})
		}
	}
	parts = slices.DeleteFunc(parts, func(p schema.IndexPart) bool { return sqltext.ContainsName(fixed, p.Column) })
	for i, t := range terms[:min(len(terms), len(parts))] { // all the parts together are unique
		if p := parts[i]; t.item != item || p.Prefix || !strings.EqualFold(p.Column, t.column) || (p.Desc != t.desc) != (parts[0].Desc != terms[0].desc) {
			return false
		}
	}
	return index.BTree && index.Visible
}

// bestIndex reports whether an index that is in order needs naming, and no
// other can narrow the rows more.
func (q *Query) bestIndex(def *schema.Table, index schema.Index, fixed []string) bool {
	var sought []string
	for _, part := range index.Parts {
		if sought = append(sought, part.Column); !sqltext.ContainsName(fixed, part.Column) {
			break
		}
	}
	narrows := sqltext.ContainsName(fixed, sought[0])
	if narrows && len(def.Primary) > 0 && sqltext.ContainsName(fixed, sought[len(sought)-1]) && !sqltext.ContainsName(fixed, def.Primary[0]) {
		sought = append(sought, def.Primary[0])
	}
	best := narrows || index.Name != "PRIMARY"
	if where := q.Select.Node.Where; where != nil {
		for _, column := range sqltext.All[*sqlparser.ColName](where) {
			best = best && (sqltext.ContainsName(sought, column.Name.String()) || narrows && !slices.ContainsFunc(def.Indexes, func(other schema.Index) bool {
				return slices.ContainsFunc(other.Parts, func(p schema.IndexPart) bool { return p.Column == "" || column.Name.EqualString(p.Column) })
			}))
		}
	}
	return best
}
