package plan

import (
	"math"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// keepWidths declares the strings of table as wide as block b has them, if b is
// the start of a recursion. Its types are those of all later rows, and a server
// rejects or cuts a string that does not fit.
func (st statement) keepWidths(b *scope.Block, table *value.Table) error {
	outputs := b.Outputs(b.Node)
	for i := range table.Columns {
		c := &table.Columns[i]
		if !b.Use.Recursive || c.Class() != value.Text && c.Class() != value.Binary {
			continue
		}
		if len(outputs) == len(table.Columns) {
			c.Width = st.width(b, outputs[i].Expr, i)
		} else if st.onlyStars(b) {
			c.Width = math.MaxInt32
		}
		if c.Width == 0 || c.Numbered() {
			return fault.Refuse("tell the type of "+c.Name+" at the start of a recursive query across shards", "CAST it there AS CHAR(n) or BINARY(n)")
		}
	}
	return nil
}

// width returns how long e, column i of b, can be, or 0 if that is not known.
func (st statement) width(b *scope.Block, e sqlparser.Expr, i int) int {
	var target *sqlparser.ConvertType
	switch e := e.(type) {
	case *sqlparser.CastExpr:
		target = e.Type
	case *sqlparser.ConvertExpr:
		target = e.Type
	case *sqlparser.Literal, *sqlparser.Argument:
		return math.MaxInt32 // selectList keeps the constant itself
	case *sqlparser.ColName:
		if _, column := b.Column(e); column != nil {
			return int(min(column.Length, math.MaxInt32))
		}
		// What only passes a column on cannot outgrow it.
		if !slices.ContainsFunc(st.siblings(b), func(other *scope.Block) bool {
			outputs := other.Outputs(other.Node)
			return i >= len(outputs) || !sqlparser.IsColName(outputs[i].Expr) || !strings.EqualFold(outputs[i].Name, e.Name.String())
		}) {
			return math.MaxInt32
		}
	}
	if target != nil && target.Length != nil {
		return *target.Length
	}
	return 0
}

// onlyStars reports whether every branch of b's UNION selects one * and nothing else.
func (st statement) onlyStars(b *scope.Block) bool {
	return !slices.ContainsFunc(append(st.siblings(b), b), func(branch *scope.Block) bool {
		_, star := branch.Node.GetColumns()[0].(*sqlparser.StarExpr)
		return !star || branch.Node.GetColumnCount() > 1
	})
}

// siblings returns the other branches of the derived table that b is a branch of.
func (st statement) siblings(b *scope.Block) []*scope.Block {
	return slices.DeleteFunc(slices.Clone(st.scope.Blocks), func(other *scope.Block) bool {
		return other == b || other.Node == nil || other.Use.Item != b.Use.Item
	})
}
