package ddl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// reference reads the REFERENCES clause in span, if there is one. A server can
// enforce a foreign key only if each row's parent lies in one table beside it.
func (d *definition) reference(columns []string, span sqltext.Span) error {
	at := d.Find(span, "REFERENCES")
	if at == span.To {
		return nil
	}
	name := d.tableAt(at + 1)
	child, parent := d.subject.table, name.table
	if !name.logical && !d.subject.logical {
		return nil
	}
	d.touchesLogical = true

	var parentOf func(site) string
	switch {
	case parent.Broadcast:
		parentOf = func(at site) string { return parent.On(at.Source)[0] }
	case len(parent.Shards) == 1 && len(child.On(parent.Shards[0].Source)) == len(child.Shards):
		parentOf = func(site) string { return parent.Shards[0].Table }
	case child.Colocated(parent) && pairsKeys(child, columns, parent, d.wholeColumns(name.To)):
		parentOf = func(at site) string { return parent.Shards[at.number].Table }
		d.colocatedParent = parent
	default:
		return refuseReference(child, columns, parent)
	}
	if name.logical {
		d.template.add(name.Span, func(at site) string { return sqltext.Quote(parentOf(at)) })
	}

	key := slices.IndexFunc(child.Keys, func(key string) bool { return sqltext.ContainsName(columns, key) })
	for i := name.To; key >= 0 && i < span.To; i++ {
		cascades := d.Is(i+1, "UPDATE") && d.Is(i+2, "CASCADE") && !child.Colocated(parent)
		if d.Is(i, "ON") && (cascades || d.Is(i+2, "SET")) {
			return fault.Refuse(fmt.Sprintf("let a foreign key change the shard key %s.%s, which would leave rows on the wrong shard", child.Name, child.Keys[key]),
				"use RESTRICT, or ON DELETE CASCADE")
		}
	}
	return nil
}

// checkParentIsBeside refuses a foreign key on shard keys under which a row and
// its parent could lie apart, as 'ann' and 'Ann' do when text is hashed as it
// is. The server itself demands one type and collation of both tables' keys.
func (d *definition) checkParentIsBeside(l *layout.Layout, def *schema.Table) error {
	child := d.subject.table
	if d.colocatedParent == nil {
		return nil
	}
	router, err := route.New(child, def, l.Sources[0].Config)
	if err != nil || router.EqualKeysTogether() {
		return err
	}
	return fault.Refuse(fmt.Sprintf("enforce a foreign key from %s to %s, since equal values of %s may lie on different shards", child.Name, d.colocatedParent.Name, strings.Join(child.Keys, " and ")),
		"make the keys binary, give the rule a fold that suits their collation, or leave the constraint out")
}

func refuseReference(child *layout.Table, columns []string, parent *layout.Table) error {
	wayOut := fmt.Sprintf("make %s broadcast, or leave the constraint out (in GORM, DisableForeignKeyConstraintWhenMigrating)", parent.Name)
	if parent.Sharded() {
		wayOut = fmt.Sprintf("shard %s like %s, by the column that refers to %s, %s", child.Name, parent.Name, strings.Join(parent.Keys, " and "), wayOut)
	}
	return fault.Refuse(fmt.Sprintf("enforce a foreign key from %s (%s) to %s across shards", child.Name, strings.Join(columns, ", "), parent.Name), wayOut)
}

// pairsKeys reports whether each shard key of the child refers to the parent's.
func pairsKeys(child *layout.Table, columns []string, parent *layout.Table, parentColumns []string) bool {
	for k, key := range child.Keys {
		i := sqltext.IndexName(columns, key)
		if i < 0 || i >= len(parentColumns) || !strings.EqualFold(parentColumns[i], parent.Keys[k]) {
			return false
		}
	}
	return true
}
