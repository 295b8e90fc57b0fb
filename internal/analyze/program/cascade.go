package program

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// parent is a table whose rows change: a sharded or broadcast one, or else one physical table.
type parent struct {
	table  *layout.Table
	source int
	name
}

// link is one foreign key, as the shards of a child have it.
type link struct {
	*foreignKey
	child *layout.Table
	rule  string
	// parents has, for each shard that has the key, the number of the parent's
	// shard that it refers to, or -1 for a table that the change does not reach.
	parents map[int]int
}

// rule returns what a change of the parent sets off, or "".
func (fk *foreignKey) rule(c change) string {
	switch {
	case c.action == deletes:
		return fk.onDelete
	case slices.ContainsFunc(fk.parentColumns, c.assigns):
		return fk.onUpdate
	}
	return ""
}

// passes returns what a rule that acts does to the child.
func (fk *foreignKey) passes(c change) change {
	if fk.rule(c) != "CASCADE" {
		return change{updates, fk.columns}
	} else if c.action == deletes {
		return c
	}
	passed := change{action: updates}
	for i, column := range fk.parentColumns {
		if c.assigns(column) {
			passed.columns = append(passed.columns, fk.columns[i])
		}
	}
	return passed
}

// cascade follows the foreign keys that refer to a table. Their actions fire no triggers.
func (w *walk) cascade(p parent, c change) error {
	if c.action != deletes && (c.action != updates || c.columns != nil && len(c.columns) == 0) {
		return nil
	}
	if p.table != nil && c.action == updates {
		def, err := w.tables.Table(w.ctx, w.session, p.table)
		if err != nil || !slices.ContainsFunc(slices.Concat(def.Indexes, def.PartlyUnique), c.alters) { // a key refers to an index
			return err
		}
	}
	for source := range w.layout.Sources {
		w.request(w.memory, key{source: source, kind: foreignKeysKind})
	}
	var links []*link
	for source := range w.layout.Sources {
		all, err := w.get(key{source: source, kind: foreignKeysKind})
		if err != nil {
			return err
		} else if all == nil || len(all.foreignKeys) == 0 {
			continue
		}
		for _, n := range w.namesOf(p, source) {
			for _, fk := range all.foreignKeys[all.spell(n.name)] {
				if fk.rule(c) == "" {
					continue
				}
				child, shard := w.owner(source, fk.child)
				if shard >= 0 {
					links = addLink(links, &link{fk, child, fk.rule(c), map[int]int{shard: n.shard}})
				} else if n.shard >= 0 && schema.Acts(fk.rule(c)) {
					if err := w.cascadeToUnsharded(p, source, fk, c); err != nil {
						return err
					}
				}
			}
		}
	}
	for _, l := range links {
		if err := w.cascadeToShards(p, l, c); err != nil {
			return err
		}
	}
	return nil
}

func (c change) alters(index schema.Index) bool {
	return slices.ContainsFunc(index.Parts, func(part schema.IndexPart) bool { return c.assigns(part.Column) })
}

func addLink(links []*link, l *link) []*link {
	for _, known := range links {
		if known.child == l.child && known.rule == l.rule && slices.Equal(known.columns, l.columns) && slices.Equal(known.parentColumns, l.parentColumns) {
			maps.Copy(known.parents, l.parents)
			return links
		}
	}
	return append(links, l)
}

// parentName is a physical table, with its number as a link has it.
type parentName struct {
	name
	shard int
}

// namesOf returns the tables that a foreign key on a source may mean by the
// parent. A namesake that the driver does not write is among them.
func (w *walk) namesOf(p parent, source int) (names []parentName) {
	own := w.database(source)
	if p.table == nil {
		if source == p.source {
			return []parentName{{p.name, 0}}
		}
		if p.database == w.database(p.source) && p.database != own {
			names = append(names, parentName{name{own, p.object}, -1})
		}
		if shared, _ := w.sharesServer(source); shared && p.source == 0 { // an error leaves it a namesake
			return append(names, parentName{p.name, 0})
		}
		return append(names, parentName{p.name, -1})
	}
	for number, shard := range p.table.Shards {
		if database := w.database(shard.Source); shard.Source == source || database != own {
			names = append(names, parentName{name{database, shard.Table}, number})
		}
	}
	if logical := (name{own, p.table.Name}); !slices.ContainsFunc(names, func(n parentName) bool { return n.name == logical }) {
		names = append(names, parentName{logical, -1})
	}
	return names
}

func (w *walk) cascadeToUnsharded(p parent, source int, fk *foreignKey, c change) error {
	phrase := "cascade to " + w.shown(source, fk.child)
	if source != 0 && p.table != nil && fk.child.database == w.database(source) {
		if p.table.Broadcast {
			return nil // a namesake of the table, which the first copy's cascade reaches
		}
		return w.refuse("cascade to the unsharded table "+fk.child.object+w.on(source)+", while its rows are on "+w.cluster.Name(0),
			"shard "+fk.child.object+" like "+p.table.Name+", or drop the foreign key and change its rows in the program")
	}
	passed := fk.passes(c)
	return w.step(phrase, place{source: source}, passed, func() error { return w.cascade(parent{source: source, name: fk.child}, passed) })
}

func (w *walk) cascadeToShards(p parent, l *link, c change) error {
	if err := w.checkReach(p, l); err != nil || !schema.Acts(l.rule) {
		return err
	}
	passed := l.passes(c)
	if what, err := w.guardedByCascade(p, l, passed); err != nil {
		return err
	} else if what != "" {
		return w.refuse("cascade to "+what+" past the driver", "insert a new parent, give it the children by an UPDATE, and delete the old one")
	}
	w.WritesSharded = w.WritesSharded || p.table == nil
	return w.step("cascade to "+l.child.Name, place{}, passed, func() error { return w.cascade(parent{table: l.child}, passed) })
}

// checkReach refuses a foreign key that some of the child's rows would escape.
func (w *walk) checkReach(p parent, l *link) error {
	verb := "have a foreign key from "
	if schema.Acts(l.rule) {
		verb = "cascade to "
	}
	phrase := fmt.Sprintf("%s%s (%s)", verb, describe(l.child), strings.Join(l.columns, ", "))
	wayOut := "drop the foreign key, and change those rows in the program"
	if p.table == nil {
		wayOut = "make " + p.object + " a broadcast table, or " + wayOut
	}
	for number, shard := range l.child.Shards {
		hasParent := p.table != nil && slices.ContainsFunc(p.table.Shards, func(s layout.Shard) bool { return s.Source == shard.Source })
		parent, linked := l.parents[number]
		if !linked && hasParent && (!schema.Acts(l.rule) || slices.Contains(w.leftOut, shard.Source)) {
			continue
		}
		if !linked || parent < 0 {
			return w.refuse(phrase+" but would not reach "+schema.ShardName(w.layout, shard), wayOut)
		}
	}
	if !schema.Acts(l.rule) || p.table == nil || p.table.Broadcast || len(p.table.Shards) == 1 || l.pairsShards(p.table) {
		return nil
	}
	if def, err := w.tables.Table(w.ctx, w.session, p.table); err != nil || l.sharesKeys(p.table, def) {
		return err
	}
	return w.refuse(phrase+" only beside the parent's shard", wayOut)
}

// sharesKeys reports whether the child repeats its parent's shard keys, and refers to
// it by another unique key. The servers then admit a row only beside its one parent.
func (l *link) sharesKeys(parent *layout.Table, def *schema.Table) bool {
	return l.alignsShards(parent) && slices.EqualFunc(l.child.Keys, parent.Keys, strings.EqualFold) &&
		!slices.ContainsFunc(parent.Keys, func(key string) bool { return sqltext.ContainsName(l.parentColumns, key) }) &&
		slices.ContainsFunc(def.Indexes, func(index schema.Index) bool {
			return index.Unique && !slices.ContainsFunc(index.Parts, func(part schema.IndexPart) bool { return !sqltext.ContainsName(l.parentColumns, part.Column) })
		})
}

// alignsShards reports whether each shard of the child refers to the co-located one of the parent.
func (l *link) alignsShards(parent *layout.Table) bool {
	if !l.child.Colocated(parent) {
		return false
	}
	for shard, parent := range l.parents {
		if shard != parent {
			return false
		}
	}
	return true
}

// pairsShards reports whether each row of the child lies beside its parent.
func (l *link) pairsShards(parent *layout.Table) bool {
	if !l.alignsShards(parent) {
		return false
	}
	for k, key := range l.child.Keys {
		i := sqltext.IndexName(l.columns, key)
		if i < 0 || !strings.EqualFold(l.parentColumns[i], parent.Keys[k]) {
			return false
		}
	}
	return true
}

// guardedByCascade is guarded for what a foreign key passes on. NULL collides with
// nothing, and neither does a parent's new key in an index that holds all of it.
func (w *walk) guardedByCascade(p parent, l *link, c change) (string, error) {
	t := l.child
	if l.rule == "CASCADE" && p.table != nil && l.pairsShards(p.table) {
		// The parent stays on its shard, since a row that has children is not moved.
		c.columns = slices.DeleteFunc(slices.Clone(c.columns), func(column string) bool { return sqltext.ContainsName(t.Keys, column) })
	}
	def, err := w.tables.Table(w.ctx, w.session, t)
	if err != nil || c.action != updates || len(c.columns) == 0 {
		return "", err
	}
	indexes, err := w.globalIndexes(t)
	collides := l.rule != "SET NULL" && slices.ContainsFunc(indexes, func(columns []string) bool {
		return slices.ContainsFunc(columns, c.assigns) && !sqltext.ContainsNames(columns, l.columns)
	})
	if err != nil || !collides && !slices.ContainsFunc(t.Keys, c.assigns) && !c.assigns(sequenced(t, def)) {
		return "", err
	}
	return w.guarded(t, c)
}
