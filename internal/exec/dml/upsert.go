package dml

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// effect is what ON DUPLICATE KEY UPDATE does to a column. Of several
// assignments, the greatest counts.
type effect int

const (
	kept     effect = iota // nothing, or it assigns the column's own value
	taken                  // it assigns the new row's value
	computed               // anything else
)

func (b *batch) effectOn(column *schema.Column) effect {
	result := kept
	for _, assignment := range b.node.OnDup {
		if !assignment.Name.Name.EqualString(column.Name) {
			continue
		}
		result = max(result, b.effectOf(assignment.Expr, column))
	}
	if result == kept && column.OnUpdate {
		return computed
	}
	return result
}

func (b *batch) effectOf(e sqlparser.Expr, column *schema.Column) effect {
	switch e := e.(type) {
	case *sqlparser.FuncExpr:
		if e.Name.EqualString("last_insert_id") && len(e.Exprs) == 1 && column.AutoIncrement {
			return b.effectOf(e.Exprs[0], column)
		}
	case *sqlparser.ValuesFuncExpr:
		if e.Name.Name.EqualString(column.Name) {
			return taken
		}
	case *sqlparser.ColName:
		alias := b.node.RowAlias
		ofAlias := alias != nil && e.Qualifier.Name.String() == alias.TableName.String()
		if alias != nil && len(alias.Columns) > 0 && (ofAlias || e.Qualifier.IsEmpty()) {
			if at := alias.Columns.FindColumn(e.Name); at >= 0 && at == b.position(column) {
				return taken
			} else if at >= 0 {
				return computed
			}
		}
		if same := e.Name.EqualString(column.Name); same && ofAlias {
			return taken
		} else if same {
			return kept
		}
	}
	return computed
}

// checkUpdates refuses an ON DUPLICATE KEY UPDATE that could break an invariant.
func (b *batch) checkUpdates() error {
	t := b.table
	if b.onDuplicate.Empty() {
		return nil
	}
	if readsTables(b.node.OnDup) && !onlyBroadcast(b.call.Layout, b.node.OnDup, b.Statement) {
		return fault.Refuse("use a subquery in ON DUPLICATE KEY UPDATE on "+t.Name, "put it among the row's values, and use VALUES(column)")
	}
	if t.copied() {
		if err := b.updateUses.checkOnCopies(t.Name, 0); err != nil {
			return err
		}
	}
	for _, assignment := range b.node.OnDup {
		if err := t.checkAssignedDefaults(b.call.Layout, assignment); err != nil {
			return err
		}
	}
	if t.id != nil && b.effectOn(t.id) == computed && !b.assignsOwnKey(t.id) {
		return refuseUpdateOf(t, t.id)
	}
	if !t.Sharded() {
		return nil
	}
	for _, key := range t.Keys {
		if column := t.Def.Column(key); b.effectOn(column) == computed && !b.assignsOwnKey(column) {
			return refuseUpdateOf(t, column)
		}
	}
	for _, u := range t.unique {
		if !u.global {
			continue
		}
		columns, err := t.columnsOf(u)
		if err != nil {
			return err
		}
		// Only the new row's values are looked up on the other shards.
		for _, column := range columns {
			if effect := b.effectOn(column); effect == computed && !b.assignsOwnKey(column) || effect == kept && b.updates(columns) && len(t.unique) > 1 {
				return refuseUpdateOf(t, column)
			}
		}
	}
	return nil
}

// updates reports whether ON DUPLICATE KEY UPDATE can change one of the columns.
func (b *batch) updates(columns []*schema.Column) bool {
	return slices.ContainsFunc(columns, func(column *schema.Column) bool { return b.effectOn(column) != kept })
}

// assignsOwnKey reports whether the column is assigned the very constant that
// each row has for it.
func (b *batch) assignsOwnKey(column *schema.Column) bool {
	assignments := b.Split(sqltext.Span{From: b.onDuplicate.From + 4, To: b.onDuplicate.To}, ",")
	for i, assignment := range b.node.OnDup {
		if !assignment.Name.Name.EqualString(column.Name) {
			continue
		}
		if !isConstant(assignment.Expr) {
			return false
		}
		assigned := b.cellAt(sqltext.Span{From: b.Find(assignments[i], "=") + 1, To: assignments[i].To})
		assigned.node = assignment.Expr
		value, number := b.render(assigned, b.call.Logical()), b.constantOf(assigned)
		for r := range b.rows {
			c := b.cell(&b.rows[r], column)
			if given := b.constantOf(c); (given.kind != integerConstant || given != number) && !sameExpr(value, b.render(c, b.call.Logical())) {
				return false
			}
		}
	}
	return !column.OnUpdate
}

func refuseUpdateOf(t *table, column *schema.Column) error {
	return fault.Refuse("compute "+t.Name+"."+column.Name+" in ON DUPLICATE KEY UPDATE, since it is a shard key, an id, or part of a unique index that spans shards",
		"assign it VALUES("+strings.ToLower(column.Name)+"), or change it by an UPDATE")
}
