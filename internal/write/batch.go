package write

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-sql-driver/mysql"
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// batch is the rows of one execution of an INSERT.
type batch struct {
	*insertText
	call  *run.Call
	table *table
	// columns are those that each row has a cell for.
	columns []*schema.Column
	rows    []row
	// args holds the call's arguments, and after them the driver's own.
	args []driver.Value
	// edited says that the rows are no longer those of the text.
	edited bool
	// evaluated says that some of their values were computed by an earlier statement.
	evaluated bool
	// generates says that some row gets a new id.
	generates bool
	// header is that of the rows that the shards return, if any.
	header run.Header
}

type row struct {
	cells []cell
	// owned says that cells is not the plan's, and may be changed.
	owned bool
	shard int
	// id is the row's AUTO_INCREMENT value, if it is known and positive.
	id        uint64
	generated bool
}

func serverError(number uint16, state, format string, args ...any) error {
	return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte(state)), Message: fmt.Sprintf(format, args...)}
}

// namedColumns returns the columns that an INSERT fills.
func (p *insertParts) namedColumns(def *schema.Table) ([]*schema.Column, error) {
	var columns []*schema.Column
	for i := 0; p.columns == nil && i < len(def.Columns); i++ {
		if !def.Columns[i].Invisible {
			columns = append(columns, &def.Columns[i])
		}
	}
	for _, name := range p.columns {
		column := def.Column(name)
		if column == nil {
			return nil, serverError(errUnknownColumn, "42S22", "Unknown column '%s' in 'field list'", name)
		}
		columns = append(columns, column)
	}
	return columns, nil
}

func newBatch(text *insertText, call *run.Call, t *table) (*batch, error) {
	columns, err := text.namedColumns(t.Def)
	if err != nil {
		return nil, err
	}
	b := &batch{insertText: text, call: call, table: t, columns: columns, rows: make([]row, len(text.rows)), args: slices.Clip(call.Args)}
	for i, cells := range text.rows {
		if len(cells) != len(columns) {
			return nil, valueCountError(i)
		}
		b.rows[i].cells = cells
	}
	return b, nil
}

func valueCountError(row int) error {
	return serverError(errValueCount, "21S01", "Column count doesn't match value count at row %d", row+1)
}

// position returns the place of a column's cells, or -1.
func (b *batch) position(column *schema.Column) int { return slices.Index(b.columns, column) }

// include returns the place of a column's cells, and adds it if need be.
func (b *batch) include(column *schema.Column) int {
	if at := b.position(column); at >= 0 {
		return at
	}
	b.columns, b.edited = append(b.columns, column), true
	for i := range b.rows {
		r := &b.rows[i]
		r.cells, r.owned = append(slices.Clip(r.cells), cell{}), true
	}
	return len(b.columns) - 1
}

// set gives a cell a value of the driver's.
func (b *batch) set(r *row, at int, value driver.Value) {
	if !r.owned {
		r.cells, r.owned = slices.Clone(r.cells), true
	}
	b.args, b.edited = append(b.args, value), true
	r.cells[at] = cell{arg: len(b.args)}
}

// cell returns a row's cell for a column. One that the statement leaves out is a default.
func (b *batch) cell(r *row, column *schema.Column) cell {
	if at := b.position(column); at >= 0 {
		return r.cells[at]
	}
	return cell{}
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

// place sets the shard of a row.
func (b *batch) place(r *row) (err error) {
	if !b.table.Sharded() {
		return nil
	}
	keys := make([]sqlparser.Expr, len(b.table.Keys))
	for i, key := range b.table.Keys {
		keys[i] = b.cell(r, b.table.Def.Column(key)).expr()
	}
	r.shard, err = b.table.Router.Place(keys, b.args, b.table.settings.TimeZone)
	return err
}

// render returns the SQL of a cell.
func (b *batch) render(c cell, in sqltext.Binding) sqltext.Expr {
	switch {
	case !c.span.Empty():
		return b.Render(c.span, in)
	case c.arg == 0:
		return sqltext.Expr{SQL: "DEFAULT"}
	}
	// A statement that had no arguments would be slower for being prepared.
	if id, ok := b.args[c.arg-1].(uint64); ok && len(b.call.Args) == 0 {
		return sqltext.Expr{SQL: strconv.FormatUint(id, 10)}
	}
	return sqltext.Expr{SQL: "?", Args: b.args[c.arg-1 : c.arg]}
}

// targets returns the statements that write rows to a shard: one, unless the
// rows are too many for a server's limits.
func (b *batch) targets(shard int, rows []*row) []run.Target {
	in := b.table.binding(b.call, shard)
	if !b.edited && len(rows) == len(b.rows) {
		return []run.Target{b.table.target(b.call, shard, b.Whole(in))}
	}
	head := b.Render(b.head, in).Wrap(b.Lead(), " ("+columnList(b.columns)+") VALUES ")
	tail := b.tail(in)
	// Interpolation can double an argument's size.
	maxBytes := b.table.settings.MaxAllowedPacket / 4
	var targets []run.Target
	for len(rows) > 0 {
		var sql sqltext.Builder
		sql.Add(head)
		count, size, params := 0, 0, len(tail.Args)
		for ; count < len(rows); count++ {
			cells := rows[count].cells
			if count > 0 {
				if size > maxBytes || params+b.maxParams(cells) > sqltext.MaxParams {
					break
				}
				sql.Text(", ")
			}
			sql.Text("(")
			for i, c := range cells {
				if i > 0 {
					sql.Text(", ")
				}
				e := b.render(c, in)
				sql.Add(e)
				size, params = size+sizeOf(e), params+len(e.Args)
			}
			sql.Text(")")
		}
		targets, rows = append(targets, b.table.target(b.call, shard, sql.Add(tail).Expr())), rows[count:]
	}
	return targets
}

func (b *batch) maxParams(cells []cell) (count int) {
	for _, c := range cells {
		count += max(1, b.ParamsBefore(c.span.To)-b.ParamsBefore(c.span.From))
	}
	return count
}

func sizeOf(e sqltext.Expr) int {
	size := len(e.SQL) + 2 + 16*len(e.Args)
	for _, arg := range e.Args {
		switch v := arg.(type) {
		case string:
			size += len(v)
		case []byte:
			size += len(v)
		}
	}
	return size
}

// tail returns all that follows the rows.
func (b *batch) tail(in sqltext.Binding) sqltext.Expr {
	var sql sqltext.Builder
	if alias := b.node.RowAlias; alias != nil && len(alias.Columns) > 0 {
		sql.Text(" ", b.Text(sqltext.Span{From: b.alias.From, To: b.alias.To - 1}))
		for i := len(b.insertText.rows[0]); i < len(b.columns); i++ {
			sql.Text(", ", schema.OwnPrefix, strconv.Itoa(i))
		}
		sql.Text(")")
	} else {
		sql.Clause(" ", b.Render(b.alias, in))
	}
	sql.Clause(" ", b.Render(b.onDuplicate, in)).Clause(" ", b.Render(b.returning, in))
	if b.returnsID() {
		sql.Text(", ", reading(b.table.id))
	}
	return sql.Text(b.Gap(len(b.Tokens) - 1)).Expr()
}
