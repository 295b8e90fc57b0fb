package dml

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// effect is what ON DUPLICATE KEY UPDATE does to a column. Of several
// assignments, the greatest counts.
type effect int

const (
	kept     effect = iota // nothing, or it assigns the column's own value
	taken                  // it assigns the new row's value
	computed               // anything else
)

func (o *insert) effectOn(column *schema.Column) effect {
	result := kept
	for _, assignment := range o.node.OnDup {
		if assignment.Name.Name.EqualString(column.Name) {
			result = max(result, o.effectOf(assignment.Expr, column))
		}
	}
	if result == kept && column.OnUpdate {
		return computed
	}
	return result
}

func (o *insert) effectOf(e sqlparser.Expr, column *schema.Column) effect {
	switch e := e.(type) {
	case *sqlparser.FuncExpr:
		if e.Name.EqualString("last_insert_id") && len(e.Exprs) == 1 && column.AutoIncrement {
			return o.effectOf(e.Exprs[0], column)
		}
	case *sqlparser.ValuesFuncExpr:
		if e.Name.Name.EqualString(column.Name) {
			return taken
		}
	case *sqlparser.ColName:
		alias := o.node.RowAlias
		ofAlias := alias != nil && e.Qualifier.Name.String() == alias.TableName.String()
		if alias != nil && len(alias.Columns) > 0 && (ofAlias || e.Qualifier.IsEmpty()) {
			if at := alias.Columns.FindColumn(e.Name); at >= 0 && at == slices.Index(o.named, column) {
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

// assignedConstant is a constant that ON DUPLICATE KEY UPDATE assigns to a column
// that it may not compute. It does no harm if each row has that very value.
type assignedConstant struct {
	column *schema.Column
	value  cell
}

// planUpdates refuses an ON DUPLICATE KEY UPDATE that could break an invariant.
func (o *insert) planUpdates(l *layout.Layout) error {
	t := o.table
	if o.onDuplicate.Empty() {
		return nil
	}
	for _, item := range sqltext.All[*sqlparser.AliasedTableExpr](o.node.OnDup) {
		name, named := item.Expr.(sqlparser.TableName)
		if read := l.Table(o.Logical(name)); named && name.Name.String() != "dual" && (read == nil || !read.Broadcast) {
			return fault.Refuse("use a subquery in ON DUPLICATE KEY UPDATE on "+t.Name, "put it among the row's values, and use VALUES(column)")
		}
	}
	if t.hasCopies() {
		if err := o.updateUses.checkOnCopies(t.Name, 0); err != nil {
			return err
		}
	}
	for _, assignment := range o.node.OnDup {
		if err := t.checkAssignedDefaults(l, assignment); err != nil {
			return err
		}
	}
	protected := slices.Clone(t.keys)
	if t.id != nil {
		protected = slices.Insert(protected, 0, t.id)
	}
	for _, u := range t.global {
		// Only the new row's values are looked up on the other shards.
		if at := slices.IndexFunc(u.columns, o.keeps); at >= 0 && o.updates(u.columns) && len(t.unique) > 1 {
			return refuseUpdateOf(t, u.columns[at])
		}
		protected = append(protected, u.columns...)
	}
	for _, column := range protected {
		if o.effectOn(column) == computed && !o.noteConstants(column) {
			return refuseUpdateOf(t, column)
		}
	}
	return nil
}

func (o *insert) keeps(column *schema.Column) bool { return o.effectOn(column) == kept }

// updates reports whether ON DUPLICATE KEY UPDATE can change one of the columns.
func (o *insert) updates(columns []*schema.Column) bool {
	return slices.ContainsFunc(columns, func(column *schema.Column) bool { return !o.keeps(column) })
}

// noteConstants reports whether the column is assigned constants alone, and notes them.
func (o *insert) noteConstants(column *schema.Column) bool {
	for i, value := range assignedCells(o.Statement, sqltext.Span{From: o.onDuplicate.From + 4, To: o.onDuplicate.To}, o.node.OnDup) {
		if o.node.OnDup[i].Name.Name.EqualString(column.Name) {
			o.constants = append(o.constants, assignedConstant{column, value})
			if !value.isConstant() {
				return false
			}
		}
	}
	return !column.OnUpdate
}

// checkUpdates refuses ON DUPLICATE KEY UPDATE for the rows at hand.
func (b *batch) checkUpdates(ctx context.Context) error {
	if b.refusal != nil || b.onDuplicate.Empty() {
		return b.refusal
	}
	for _, assigned := range b.constants {
		rendered, number := b.render(assigned.value, b.call.Logical()), b.constantOf(assigned.value)
		for _, r := range b.rows {
			c := b.cell(r, assigned.column)
			if given := b.constantOf(c); (given.class != value.Integer || given != number) && !sameExpr(rendered, b.render(c, b.call.Logical())) {
				return refuseUpdateOf(b.table, assigned.column)
			}
		}
	}
	// Each source's copies could give its rows another value.
	if b.table.Sharded() && len(b.insert.rows) != 1 && hasSubquery(b.node.OnDup) {
		return scope.CheckUpsert(b.call.Definitions(ctx), b.Statement, b.node)
	}
	return nil
}

func refuseUpdateOf(t *table, column *schema.Column) error {
	return fault.Refuse("compute "+t.Name+"."+column.Name+" in ON DUPLICATE KEY UPDATE, since it is a shard key, an id, or part of a unique index that spans shards",
		"assign it VALUES("+strings.ToLower(column.Name)+"), or change it by an UPDATE")
}

func sameExpr(a, b sqltext.Expr) bool {
	return a.SQL == b.SQL && (len(a.Args)+len(b.Args) == 0 || reflect.DeepEqual(a.Args, b.Args))
}
