package sqltext

import (
	"database/sql/driver"
	"slices"
	"sort"
	"strings"
)

// Expr is a piece of SQL with one argument for each of its placeholders.
type Expr struct {
	SQL  string
	Args []driver.Value
}

// Builder joins pieces of SQL and their arguments. The zero value is ready.
type Builder struct {
	sql  strings.Builder
	args []driver.Value
}

// Text appends SQL that holds no placeholder.
func (b *Builder) Text(parts ...string) *Builder {
	for _, part := range parts {
		b.sql.WriteString(part)
	}
	return b
}

// Add appends e.
func (b *Builder) Add(e Expr) *Builder {
	b.sql.WriteString(e.SQL)
	b.args = append(b.args, e.Args...)
	return b
}

// Value appends a placeholder that is bound to v.
func (b *Builder) Value(v driver.Value) *Builder {
	b.sql.WriteByte('?')
	b.args = append(b.args, v)
	return b
}

// Clause appends keywords and e, unless e is empty.
func (b *Builder) Clause(keywords string, e Expr) *Builder {
	if e.SQL == "" {
		return b
	}
	return b.Text(keywords).Add(e)
}

// Expr returns what was appended.
func (b *Builder) Expr() Expr { return Expr{SQL: b.sql.String(), Args: b.args} }

// Join returns the parts that are not empty, with separator between them.
func Join(separator string, parts ...Expr) Expr {
	var b Builder
	for _, part := range parts {
		if b.sql.Len() > 0 {
			b.Clause(separator, part)
		} else {
			b.Add(part)
		}
	}
	return b.Expr()
}

// Wrap returns e between two pieces of SQL that hold no placeholder.
func (e Expr) Wrap(before, after string) Expr {
	return Expr{SQL: before + e.SQL + after, Args: e.Args}
}

// Binding is what a statement's text is rendered with.
type Binding struct {
	// Args holds one argument for each placeholder of the whole statement.
	Args []driver.Value
	// Physical returns the name that a sharded or broadcast table has on the shard. When it
	// is nil the text keeps its logical names, and can be planned again.
	Physical func(logical string) string
}

// edit replaces tokens with a physical table's name, if any, and text.
type edit struct {
	Span
	table, text string
	// within is the first token that a rendered span must include for the edit
	// to apply: a column's alias goes with its SELECT, not with its expression.
	within int
}

func (s *Statement) editsIn(span Span) []edit {
	from := sort.Search(len(s.edits), func(i int) bool { return s.edits[i].From >= span.From })
	to := sort.Search(len(s.edits), func(i int) bool { return s.edits[i].From >= span.To })
	return s.edits[from:max(from, to)]
}

// Render returns the caller's text of span, with physical table names, and the
// arguments of its placeholders.
func (s *Statement) Render(span Span, in Binding) Expr {
	if span.Empty() {
		return Expr{}
	}
	args := slices.Clip(in.Args[s.ParamsBefore(span.From):s.ParamsBefore(span.To)])
	edits := s.editsIn(span)
	if in.Physical == nil || len(edits) == 0 {
		return Expr{SQL: s.Text(span), Args: args}
	}
	at, end := s.Tokens[span.From].Start, s.Tokens[span.To-1].End
	var sql strings.Builder
	sql.Grow(end - at + 24*len(edits))
	for _, e := range edits {
		if e.within < span.From {
			continue
		}
		sql.WriteString(s.SQL[at:s.Tokens[e.From].Start])
		at = s.Tokens[e.To-1].End
		if e.table == "" {
			sql.WriteString(e.text)
		} else if name := in.Physical(e.table); name == s.Name(e.To-1) {
			sql.WriteString(s.TextAt(e.To - 1))
		} else {
			sql.WriteString(Quote(name))
			sql.WriteString(e.text)
		}
	}
	sql.WriteString(s.SQL[at:end])
	return Expr{SQL: sql.String(), Args: args}
}

// Whole renders all of the statement, with the comments around it.
func (s *Statement) Whole(in Binding) Expr {
	if in.Physical == nil || len(s.edits) == 0 {
		return Expr{SQL: s.SQL, Args: in.Args}
	}
	return s.Render(s.All(), in).Wrap(s.Lead(), s.Gap(len(s.Tokens)-1))
}
