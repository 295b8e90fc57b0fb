package dml

import (
	"database/sql/driver"
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// cell is one value of a new row, or the right side of an assignment.
type cell struct {
	// span is empty for a value that the driver supplies.
	span sqltext.Span
	node sqlparser.Expr
	// arg is the position, from 1, of the argument that is the whole value, if any.
	arg int
}

func cellAt(s *sqltext.Statement, span sqltext.Span) cell {
	c := cell{span: span}
	if span.To == span.From+1 && s.Tokens[span.From].Kind == sqltext.Param {
		c.arg = s.ParamsBefore(span.From) + 1
	}
	return c
}

// assignedCells returns the right sides of a list of assignments. Nodes is nil for text that is not parsed.
func assignedCells(s *sqltext.Statement, list sqltext.Span, nodes []*sqlparser.UpdateExpr) (cells []cell) {
	for i, assignment := range s.Split(list, ",") {
		c := cellAt(s, sqltext.Span{From: s.Find(assignment, "=") + 1, To: assignment.To})
		if i < len(nodes) {
			c.node = nodes[i].Expr
		}
		cells = append(cells, c)
	}
	return cells
}

// cellOf returns a cell of a row. One that the statement leaves out, at -1, is a default.
func cellOf(row []cell, at int) cell {
	if at < 0 {
		return cell{}
	}
	return row[at]
}

func (c cell) isDefault() bool {
	d, ok := c.node.(*sqlparser.Default)
	return ok && d.ColName == "" || c.node == nil && c.arg == 0
}

// isConstant reports whether the cell is a literal or an argument.
func (c cell) isConstant() bool { return c.arg > 0 || isConstant(c.node) }

func isConstant(node sqlparser.Expr) bool {
	switch node := node.(type) {
	case *sqlparser.Literal, *sqlparser.NullVal, sqlparser.BoolVal, *sqlparser.Argument:
		return true
	case *sqlparser.UnaryExpr:
		return node.Operator == sqlparser.UMinusOp && isConstant(node.Expr)
	case *sqlparser.IntroducerExpr:
		return isConstant(node.Expr)
	}
	return false
}

// expr returns the cell as the router takes it.
func (c cell) expr() sqlparser.Expr {
	if c.node == nil && c.arg > 0 {
		return sqlparser.NewArgument("v" + strconv.Itoa(c.arg))
	}
	return c.node
}

// isNull reports whether the cell is NULL as a literal or an argument.
func (c cell) isNull(args []driver.Value) bool {
	_, null := c.node.(*sqlparser.NullVal)
	return null || c.arg > 0 && args[c.arg-1] == nil
}

// reads reports whether the cell names a column of its own row.
func (c cell) reads(column *schema.Column) bool {
	return c.node != nil && !c.isConstant() &&
		slices.ContainsFunc(sqltext.Own[*sqlparser.ColName](c.node), func(name *sqlparser.ColName) bool { return name.Name.EqualString(column.Name) })
}

func hasSubquery(node sqlparser.SQLNode) bool {
	return sqltext.Own[*sqlparser.Subquery](node) != nil
}

// readsRow reports whether node names a column outside its subqueries.
func readsRow(node sqlparser.SQLNode) bool {
	return sqltext.Own[*sqlparser.ColName](node) != nil || sqltext.Own[*sqlparser.Default](node) != nil
}
