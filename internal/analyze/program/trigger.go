package program

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// fired is a trigger with its definition.
type fired struct {
	trigger
	*object
	table name
}

func (f fired) same(other fired) bool {
	return f.before == other.before && f.signature == other.signature
}

func triggersOf(source int, database string) key {
	return key{source: source, kind: triggersKind, name: name{database: database}}
}

// triggers returns those that an action on a physical table fires. It reports
// false if the source is left out.
func (w *walk) triggers(source int, table name, event action) (list []fired, known bool, err error) {
	all, err := w.get(triggersOf(source, table.database))
	if all == nil {
		return nil, false, err
	}
	for _, t := range all.triggers[all.spell(table).object] {
		if t.event != event {
			continue
		}
		o, err := w.get(key{source: source, kind: triggerKind, name: name{table.database, t.name}, version: t.version})
		if o == nil {
			return nil, false, err
		}
		list = append(list, fired{t, o, table})
	}
	return list, true, nil
}

// writeUnsharded follows a write to an unsharded table.
func (w *walk) writeUnsharded(a access, at place) error {
	list, _, err := w.triggers(at.source, a.name, a.action)
	if err == nil {
		err = w.checkUnseenTriggers(at.source, a.name, a.action, "")
	}
	if err == nil && !at.stored {
		err = w.checkUnseenChildren(at.source, a.name, a.change)
	}
	if err != nil {
		return err
	}
	if !at.stored {
		at.table, at.copied = nil, false
	}
	at.database, at.model, at.stored = a.database, at.source, false
	for _, f := range list {
		if a.change, err = w.fire(f, at, a.change); err != nil {
			return err
		}
	}
	if err := w.checkParents(at.source, a.name, nil, 0, a.change); err != nil {
		return err
	}
	return w.cascade(parent{source: at.source, name: a.name}, a.change)
}

// fireOnShards follows the triggers of a sharded or broadcast table, and returns the change as they leave it.
func (w *walk) fireOnShards(t *layout.Table, c change) (change, error) {
	if err := w.checkUnseen(t, c); err != nil {
		return c, err
	}
	lists, model := make([][]fired, len(t.Shards)), -1
	var known []int
	for number, shard := range t.Shards {
		list, ok, err := w.triggers(shard.Source, name{w.database(shard.Source), shard.Table}, c.action)
		if err != nil {
			return c, err
		} else if ok {
			lists[number], known, model = list, append(known, number), number
		}
	}
	// One server's trigger must run for every row. The first copy of a broadcast
	// table has them all, so it may have more triggers, which act once.
	var differs error
	for _, number := range known {
		at, shared := w.placeOf(t, number), []fired(nil)
		for _, f := range lists[number] {
			here := at
			if once := t.Broadcast && at.source == 0 && !slices.ContainsFunc(lists[model], f.same); once {
				here.copied = false
			} else {
				shared = append(shared, f)
			}
			var err error
			if c, err = w.fire(f, here, c); err != nil {
				return c, err
			}
		}
		if differs == nil && !slices.EqualFunc(shared, lists[model], fired.same) {
			differs = w.refuse("have other "+string(c.action)+" triggers on "+schema.ShardName(w.layout, t.Shards[number])+" than on "+
				schema.ShardName(w.layout, t.Shards[model]), "create the same triggers on every shard")
		}
	}
	return c, differs
}

// fire follows one trigger, and returns the change with the columns that it assigns.
func (w *walk) fire(f fired, at place, c change) (change, error) {
	var assigned []string
	at.early = at.table != nil && f.before && f.event == inserts
	err := w.step("fire the trigger "+f.name+w.on(at.source), at, c, func() error {
		if f.hidden {
			return w.hidden(at.source, triggerKind, f.table)
		} else if f.body == nil {
			return nil
		}
		assigned = slices.Clone(f.body.assigned)
		for _, call := range f.body.calls {
			routine, err := w.call(call, at, false)
			if err != nil {
				return err
			}
			for i, field := range call.fields {
				if field != "" && routine != nil && i < len(routine.outputs) && routine.outputs[i] {
					assigned = append(assigned, field)
				}
			}
		}
		if err := w.row(f, assigned, at); err != nil {
			return err
		}
		return w.run(f.body, at, change{action: reads})
	})
	if c.action == updates && c.columns != nil {
		for _, column := range assigned {
			if !sqltext.ContainsName(c.columns, column) {
				c.columns = append(slices.Clip(c.columns), column)
			}
		}
	}
	return c, err
}

// row judges what a trigger of a sharded or broadcast table does with its own row.
func (w *walk) row(f fired, assigned []string, at place) error {
	t := at.table
	if t == nil {
		return nil
	}
	if len(assigned) > 0 {
		if t.Broadcast && len(t.Shards) > 1 && !at.copied {
			return w.refuse("assign "+t.Name+"."+assigned[0]+" on one copy alone", "create the same trigger on every copy")
		}
		if what, err := w.guarded(t, change{updates, assigned}); err != nil {
			return err
		} else if what != "" {
			return w.refuse("assign "+what+" past the driver", "have the statement give the value, and take it out of the trigger")
		}
	}
	def, err := w.tables.Table(w.ctx, w.session, t)
	if err != nil {
		return err
	}
	if id := sequenced(t, def); id != "" && f.before && f.event == inserts && sqltext.ContainsName(f.body.seen, id) {
		w.NewID = w.refuse("read NEW."+id+" and would see the new id, where one server shows 0", "read it in an AFTER INSERT trigger, or give the id")
	}
	return nil
}

// sequenced returns the column that the driver's sequence fills, if any.
func sequenced(t *layout.Table, def *schema.Table) string {
	if id := def.AutoIncrement(); id != nil && (t.Sharded() || t.Broadcast) {
		return id.Name
	}
	return ""
}

func (w *walk) router(t *layout.Table) (*route.Router, *schema.Table, error) {
	def, err := w.tables.Table(w.ctx, w.session, t)
	if err != nil {
		return nil, nil, err
	}
	router, err := route.New(t, def, w.layout.Sources[t.Shards[0].Source].Config)
	return router, def, err
}

// guarded names a value that only the driver may give, if a change gives one: a
// shard key, an id, or a value of a global unique index. An insert's shard key is
// the caller's to judge.
func (w *walk) guarded(t *layout.Table, c change) (string, error) {
	def, err := w.tables.Table(w.ctx, w.session, t)
	if err != nil {
		return "", err
	}
	c = c.withGenerated(def)
	gives := func(column string) bool { return c.action == inserts || c.assigns(column) }
	if key := slices.IndexFunc(t.Keys, c.assigns); key >= 0 && len(t.Shards) > 1 {
		return "the shard key " + t.Name + "." + t.Keys[key], nil
	}
	if id := sequenced(t, def); id != "" && gives(id) {
		return "the id " + t.Name + "." + id, nil
	}
	indexes, err := w.globalIndexes(t)
	for _, columns := range indexes {
		if i := slices.IndexFunc(columns, gives); i >= 0 {
			return t.Name + "." + columns[i] + " of a global unique index", nil
		}
	}
	return "", err
}

// globalIndexes returns the columns of each unique index that no one shard can enforce.
func (w *walk) globalIndexes(t *layout.Table) (indexes [][]string, err error) {
	if !t.Sharded() || len(t.Shards) == 1 {
		return nil, nil
	}
	router, def, err := w.router(t)
	if err != nil {
		return nil, err
	}
	for _, index := range slices.Concat(def.Indexes, def.PartlyUnique) {
		if router.Global(index, def.Primary) {
			var columns []string
			for _, part := range index.Parts {
				columns = append(columns, part.Column)
			}
			indexes = append(indexes, columns)
		}
	}
	return indexes, nil
}

// beside reports whether all the rows that an access can concern lie on the shard
// that it names: it is co-located with the trigger's, and tied to the row's keys.
func (w *walk) beside(a access, t *layout.Table, shard int, at place) (bool, error) {
	if at.table == nil || shard != at.shard || !t.Colocated(at.table) {
		return false, nil
	}
	router, def, err := w.router(t)
	if err != nil {
		return false, err
	}
	own, _, err := w.router(at.table)
	if err != nil || t != at.table && !router.JoinsLocally(own) || !router.EqualKeysTogether() {
		return false, err
	}
	visible := slices.DeleteFunc(slices.Clone(def.Columns), func(c schema.Column) bool { return c.Invisible })
	for i, key := range t.Keys {
		tied := slices.ContainsFunc(a.ties, func(tie tie) bool {
			if tie.column == "" && tie.position < len(visible) {
				tie.column = visible[tie.position].Name
			}
			return strings.EqualFold(tie.column, key) && strings.EqualFold(tie.field, at.table.Keys[i])
		})
		if !tied && (!at.stored || !a.outermost) {
			return false, nil
		}
	}
	return true, nil
}

// computedDefault returns a column whose default depends on the source, as a
// sequence's does, or if copies must agree, on chance.
func computedDefault(def *schema.Table, copies bool) string {
	for _, column := range def.Columns {
		s := sqltext.Scan(column.DefaultSQL(), sqltext.Names{})
		if t := s.Traits(s.All()); copies && t.Random != "" || t.Connection != "" {
			return column.Name
		}
	}
	return ""
}
