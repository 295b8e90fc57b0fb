package dml

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// evaluationWidth is the most expressions in one SELECT.
const evaluationWidth = 500

// pending is a cell whose value the driver must know, or that no shard can
// compute. One server computes it, and the shards get the value.
type pending struct {
	row    int
	column *schema.Column
	sql    sqltext.Expr
}

// evaluation is a query that computes pending cells.
type evaluation struct {
	*rowSource
	cells []pending
}

// evaluations compute the defaults that come from MariaDB's sequences, and then the other pending cells.
type evaluations struct{ sequences, others []evaluation }

// planEvaluations finds the pending cells of rows, and plans their queries.
func (o *insert) planEvaluations(rows [][]cell) (e evaluations, err error) {
	sequences, others, err := o.pendingCells(o.env.Layout, rows)
	// Two columns can share a sequence, and a server fills one row after another.
	slices.SortStableFunc(sequences, func(a, b pending) int { return a.row - b.row })
	if err == nil {
		e.sequences, err = o.planQueries(sequences)
	}
	if err == nil {
		e.others, err = o.planQueries(others)
	}
	return e, err
}

func (o *insert) pendingCells(l *layout.Layout, rows [][]cell) (sequences, others []pending, err error) {
	t, in := o.table, unbound(o.Statement)
	if o.hasSubquery { // MySQL lets an INSERT read its own table under an alias
		if err := checkTarget(o.Statement, o.node.Rows, t.settings, func(table string, aliased bool) bool { return table == t.Name && !aliased }); err != nil {
			return nil, nil, err
		}
	}
	for n := range t.Def.Columns {
		column := &t.Def.Columns[n]
		decides := t.isKey(column) || column == t.id || slices.ContainsFunc(t.global, func(u uniqueIndex) bool { return u.covers(column.Name) })
		defaults := &others
		defaultSQL, refusal := t.pendingDefault(l, column, decides)
		if t.settings.MariaDB && t.BeyondFirstSource() && scope.UsesSequence(column) {
			if err := t.CheckDefaults(o.node); err != nil {
				return nil, nil, err
			}
			defaults = &sequences
			defaultSQL, refusal = t.sequenceDefault(l, column)
		}
		at := slices.Index(o.named, column)
		for i, row := range rows {
			switch c := cellOf(row, at); {
			case c.isDefault() && refusal != nil:
				return nil, nil, refusal
			case c.isDefault() && defaultSQL != "":
				*defaults = append(*defaults, pending{i, column, sqltext.Plain(defaultSQL)})
			case c.isDefault(), c.isConstant():
			case decides && !o.routable(c, column), o.hasSubquery && hasSubquery(c.node), t.hasCopies() && constructsOf(o.Statement, c.span, c.node).checkOnCopies(t.Name, 0) != nil:
				if readsRow(c.node) {
					return nil, nil, fault.Refuse("compute "+t.Name+"."+column.Name+" from the other columns of a new row", "compute it in the program, and pass it as an argument")
				}
				others = append(others, pending{i, column, o.Render(c.span, in)})
			}
		}
	}
	return sequences, others, nil
}

// routable reports whether a cell converts a constant in a way that the router knows.
func (o *insert) routable(c cell, column *schema.Column) bool {
	return column != o.table.id && o.Is(c.span.From, "UNHEX", "UUID_TO_BIN") && o.Next(c.span.From+1) == c.span.To &&
		c.span.To == c.span.From+4 && o.Tokens[c.span.From+2].Kind != sqltext.Word && o.Tokens[c.span.From+2].Kind != sqltext.Variable
}

// neverWarns matches the commonest computed values, for which a round is spared.
var neverWarns = regexp.MustCompile(`(?i)^(UUID_TO_BIN\()?(NOW|CURRENT_TIMESTAMP|UTC_TIMESTAMP|CURDATE|CURRENT_DATE|UUID|UUID_SHORT|RAND)(\(\d?\))?\)?$`)

func (o *insert) planQueries(cells []pending) (all []evaluation, err error) {
	for chunk := range slices.Chunk(cells, evaluationWidth) {
		list, to := make([]sqltext.Expr, len(chunk)), make([]*schema.Column, len(chunk))
		for i, c := range chunk {
			list[i], to[i] = c.sql.Wrap("", " AS c"+strconv.Itoa(i)), c.column
		}
		source, err := o.planSource(sqltext.Join(", ", list...).Wrap("SELECT ", " LIMIT 1"), to, o.hasSubquery)
		if err != nil {
			return nil, err
		}
		source.strict = source.strict && slices.ContainsFunc(chunk, func(c pending) bool { return !neverWarns.MatchString(c.sql.SQL) })
		all = append(all, evaluation{source, chunk})
	}
	return all, nil
}

// evaluate replaces pending cells by their values.
func (b *batch) evaluate(ctx context.Context, evaluations []evaluation) error {
	for _, e := range evaluations {
		rows, err := b.read(ctx, e.rowSource)
		if err != nil {
			return err
		}
		for i, c := range e.cells {
			b.set(b.rows[c.row], b.include(c.column), rows[0][i])
		}
	}
	return nil
}
