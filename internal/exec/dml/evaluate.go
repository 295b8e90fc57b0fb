package dml

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// evaluationWidth is the most expressions in one SELECT.
const evaluationWidth = 500

// pending is a cell whose value the driver must know, or that no shard can
// compute. One server computes it, and the shards get the value.
type pending struct {
	row    *row
	column *schema.Column
	sql    sqltext.Expr
}

// pendingCells returns the cells that must be computed before the rows are sent.
func (b *batch) pendingCells() ([]pending, error) {
	t := b.table
	subqueries := b.hasSubquery
	if subqueries {
		// MySQL lets an INSERT read its own table under an alias.
		if err := checkTarget(b.Statement, b.node.Rows, t.settings, func(table string, aliased bool) bool { return table == t.Name && !aliased }); err != nil {
			return nil, err
		}
	}
	var cells []pending
	for n := range t.Def.Columns {
		column := &t.Def.Columns[n]
		decides := t.isKey(column) || column == t.id ||
			slices.ContainsFunc(t.unique, func(u uniqueIndex) bool { return u.global && u.holdsAll([]string{column.Name}) })
		if !decides && !subqueries && !t.copied() && !slices.Contains(t.local, column) {
			continue
		}
		at := b.position(column)
		defaultSQL, defaultErr := b.pendingDefault(column, decides)
		for i := range b.rows {
			var c cell
			if at >= 0 {
				c = b.rows[i].cells[at]
			}
			switch {
			case c.isDefault():
				if defaultErr != nil {
					return nil, defaultErr
				} else if defaultSQL != "" {
					cells = append(cells, pending{&b.rows[i], column, sqltext.Expr{SQL: defaultSQL}})
				}
			case c.isConstant():
			case decides && !b.routable(c, column), readsTables(c.node), t.copied() && constructsOf(b.Statement, c.span, c.node).checkOnCopies(t.Name, 0) != nil:
				if readsRow(c.node) {
					return nil, fault.Refuse("compute "+t.Name+"."+column.Name+" from the other columns of a new row", "compute it in the program, and pass it as an argument")
				}
				cells = append(cells, pending{&b.rows[i], column, b.Render(c.span, b.call.Logical())})
			}
		}
	}
	return cells, nil
}

// routable reports whether a cell converts a constant in a way that the router knows.
func (b *batch) routable(c cell, column *schema.Column) bool {
	return column != b.table.id && b.Is(c.span.From, "UNHEX", "UUID_TO_BIN") && b.Next(c.span.From+1) == c.span.To &&
		c.span.To == c.span.From+4 && b.Tokens[c.span.From+2].Kind != sqltext.Word && b.Tokens[c.span.From+2].Kind != sqltext.Variable
}

func evaluation(cells []pending) sqltext.Expr {
	list := make([]sqltext.Expr, len(cells))
	for i, c := range cells {
		list[i] = c.sql.Wrap("", " AS c"+strconv.Itoa(i))
	}
	return sqltext.Join(", ", list...).Wrap("SELECT ", " LIMIT 1")
}

// neverWarns matches the commonest computed values, for which a round is spared.
var neverWarns = regexp.MustCompile(`(?i)^(UUID_TO_BIN\()?(NOW|CURRENT_TIMESTAMP|UTC_TIMESTAMP|CURDATE|CURRENT_DATE|UUID|UUID_SHORT|RAND)(\(\d?\))?\)?$`)

// evaluate replaces the cells by their values.
func (b *batch) evaluate(ctx context.Context, cells []pending) error {
	b.evaluated = true
	for chunk := range slices.Chunk(cells, evaluationWidth) {
		e := evaluation(chunk)
		if b.hasSubquery && b.inTransaction {
			e = latest(b.call, e, b.table.settings)
		}
		f := b.reader()
		f.strict = f.strict && slices.ContainsFunc(chunk, func(c pending) bool { return !neverWarns.MatchString(c.sql.SQL) })
		columns, rows, err := f.values(ctx, e)
		if err != nil {
			return err
		}
		to := make([]*schema.Column, len(chunk))
		for i, c := range chunk {
			to[i] = c.column
		}
		if err := b.checkSelected(ctx, e, columns, to, rows); err != nil {
			return err
		}
		for i, c := range chunk {
			b.set(c.row, b.include(c.column), argument(columns[i].Column, rows[0][i]))
		}
	}
	return nil
}
