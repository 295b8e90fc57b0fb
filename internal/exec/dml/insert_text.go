package dml

import (
	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// insertParts locates the parts of an INSERT or REPLACE by its tokens alone.
type insertParts struct {
	*sqltext.Statement
	// head ends with the table's name.
	head sqltext.Span
	// columns is nil if the statement fills all columns without naming them.
	columns []string
	rows    [][]cell
	// source is the SELECT that gives the rows, if any.
	source sqltext.Span
	// alias is AS new, with its columns, and onDuplicate the whole last clause.
	alias, onDuplicate sqltext.Span
	returning          sqltext.Span
	ignores, replaces  bool
}

// locateInsert reports false for text of another form.
func locateInsert(s *sqltext.Statement) (*insertParts, bool) {
	p := &insertParts{Statement: s, replaces: s.Is(0, "REPLACE"), returning: s.Returning()}
	at, end := 1, p.returning.From
	for ; s.Is(at, "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO"); at++ {
		p.ignores = p.ignores || s.Is(at, "IGNORE")
	}
	for at++; s.Is(at, "."); {
		at += 2
	}
	p.head = sqltext.Span{To: at}
	for i := at; i < end; i = s.Next(i) {
		if s.Is(i, "ON") && s.Is(i+1, "DUPLICATE") {
			p.onDuplicate, end = sqltext.Span{From: i, To: end}, i
		}
	}
	if s.Is(at, "(") && !s.Is(at+1, "SELECT", "WITH", "(") {
		p.columns = mapped(s.Split(s.Inside(at), ","), func(name sqltext.Span) string { return s.Name(name.To - 1) })
		at = s.Next(at)
	}
	rest := sqltext.Span{From: at + 1, To: end}
	switch {
	case s.Is(at, "SELECT", "WITH", "("):
		for p.source = (sqltext.Span{From: at, To: end}); s.Is(p.source.From, "(") && s.Next(p.source.From) == p.source.To && s.Is(p.source.To-1, ")"); {
			p.source = s.Inside(p.source.From)
		}
	case s.Is(at, "SET"):
		p.rows = [][]cell{assignedCells(s, rest, nil)}
		p.columns = mapped(p.rows[0], func(c cell) string { return s.Name(c.span.From - 2) })
	case s.Is(at, "VALUES", "VALUE"):
		rest.To = s.Find(rest, "AS")
		p.alias = sqltext.Span{From: rest.To, To: end}
		return p, p.locateRows(rest)
	default:
		return nil, false
	}
	return p, true
}

func (p *insertParts) locateRows(list sqltext.Span) bool {
	for _, row := range p.Split(list, ",") {
		if p.Is(row.From, "ROW") {
			row.From++
		}
		if !p.Is(row.From, "(") || p.Next(row.From) != row.To {
			return false
		}
		p.rows = append(p.rows, mapped(p.Split(p.Inside(row.From), ","), func(span sqltext.Span) cell { return cellAt(p.Statement, span) }))
	}
	if len(p.rows) > 0 && len(p.rows[0]) == 0 && p.columns == nil {
		p.columns = []string{}
	} else if len(p.rows) > 0 && len(p.rows[0]) > 0 && len(p.columns) == 0 {
		p.columns = nil
	}
	return len(p.rows) > 0
}

func (p *insertParts) tableName() string { return p.Name(p.head.To - 1) }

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
			return nil, errno.New(errno.BadField, "Unknown column '%s' in 'field list'", name)
		}
		columns = append(columns, column)
	}
	return columns, nil
}

// toleratesDuplicates reports whether a row that repeats a unique value is no error.
func (p *insertParts) toleratesDuplicates() bool {
	return p.ignores || p.replaces || !p.onDuplicate.Empty()
}

// insertText is a parsed INSERT or REPLACE. Goroutines may share it.
type insertText struct {
	*insertParts
	node *sqlparser.Insert
	// uses leaves out the source, which runs as a query of its own.
	uses constructs
	// updateUses are those of onDuplicate alone.
	updateUses  constructs
	hasSubquery bool
}

func newInsertText(s *sqltext.Statement, node *sqlparser.Insert) (*insertText, error) {
	parts, ok := locateInsert(s)
	values, _ := node.Rows.(sqlparser.Values)
	if rows, constructed := node.Rows.(*sqlparser.ValuesStatement); constructed {
		values = rows.Rows
	}
	ok = ok && len(values) == len(parts.rows) && len(node.Partitions) == 0 && (parts.returning.Empty() || parts.source.Empty())
	for i := 0; ok && i < len(values); i++ {
		ok = len(values[i]) == len(parts.rows[i])
		for j := 0; ok && j < len(values[i]); j++ {
			parts.rows[i][j].node = values[i][j]
		}
	}
	if !ok {
		return nil, fault.Refuse("run this form of INSERT with the sharded or broadcast table "+s.Refs[0].Table,
			"write it as INSERT INTO table (columns) with VALUES or a SELECT")
	}
	text := &insertText{insertParts: parts, node: node, updateUses: constructsOf(s, parts.onDuplicate, node.OnDup)}
	if text.uses = text.updateUses; parts.source.Empty() {
		text.uses, text.hasSubquery = constructsOf(s, s.All(), node), hasSubquery(node)
	}
	return text, nil
}

// readsTables reports whether the rows come from a SELECT, or the statement has a subquery.
func (text *insertText) readsTables() bool { return text.hasSubquery || !text.source.Empty() }
