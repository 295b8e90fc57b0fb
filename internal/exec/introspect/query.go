package introspect

import (
	"context"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// query is a SELECT that reads information_schema. It runs on the first source,
// with a derived table of logical rows in the place of each view, so that the
// server itself does its joins, filters and sorting.
type query struct {
	text       *sqltext.Statement
	references []reference
	qualifiers []sqltext.Edit
	// words holds the statement's identifiers in upper case. It is nil if the
	// statement may use columns that it does not name.
	words map[string]bool
}

func planQuery(env *exec.Env, s *sqltext.Statement) (exec.Node, error) {
	q := &query{text: s}
	if q.references, q.qualifiers = findReferences(s); len(q.references) == 0 {
		return nil, nil
	}
	if refusal := q.check(env); refusal != nil {
		if !slices.ContainsFunc(q.references, func(r reference) bool { return !r.physical }) {
			return nil, nil // as written, it sees the driver's own objects too, and no more
		}
		return nil, refusal
	}
	q.words = map[string]bool{}
	for i := range s.Tokens {
		if s.Is(i, "NATURAL") || s.Is(i, "*") && !s.Is(i-1, "(") {
			q.words = nil
			break
		}
		q.words[strings.ToUpper(s.Name(i))] = true
	}
	return q, nil
}

// check refuses a statement that cannot be rewritten.
func (q *query) check(env *exec.Env) error {
	s := q.text
	view := "information_schema." + q.references[max(0, slices.IndexFunc(q.references, func(r reference) bool { return !r.physical }))].name
	const wayOut = "read it with a SELECT of its own, and pass the values as arguments"
	if !s.IsQuery() {
		return fault.Refuse("read "+view+" in "+strings.ToUpper(s.Name(0))+", which would see shards and not tables", wayOut)
	}
	if traits := s.Traits(s.All()); traits.Assignment != "" || s.Has(s.All(), "INTO") || strings.HasSuffix(traits.Connection, "_LOCK()") {
		return fault.Refuse("use INTO, := or a lock function in a query of "+view, wayOut)
	}
	if table := s.Mentioned(); table != "" {
		if parsed := sqltext.Scan(s.SQL, env.Names); parsed.Parse() != nil || len(parsed.Refs) > 0 {
			return fault.Refuse("read "+view+" and the sharded or broadcast table "+table+" in one statement", wayOut)
		}
	}
	return nil
}

// rewrite returns the statement for the first source, and what it asked to make that.
func (q *query) rewrite(ctx context.Context, call *exec.Call) (statement exec.Target, asked []exec.Target, err error) {
	edits := slices.Clone(q.qualifiers)
	for _, r := range q.references {
		d := &derivation{query: q, call: call, reference: r}
		table, err := d.build(ctx)
		if err != nil {
			return exec.Target{}, nil, err
		}
		if !r.aliased {
			table = table.Wrap("", " AS "+sqltext.Quote(q.text.Name(r.To-1)))
		}
		edits, asked = append(edits, sqltext.Replace(r.Span, table)), append(asked, d.sent...)
	}
	return exec.Target{Statement: call.Statement(q.text.Edited(call.Logical(), edits...))}, asked, nil
}

func (q *query) asWritten(call *exec.Call) exec.Target {
	return exec.Target{Statement: call.Statement(q.text.Whole(call.Logical()))}
}

func (q *query) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	call.Cost.Technique = exec.Direct
	statement, _, err := q.rewrite(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	// A derived table changes the names and types of the result's columns. The
	// statement as written gives the right ones, and its own errors.
	// An error among its rows comes from physical tables, and says nothing of the answer.
	header, err := call.Ask(ctx, q.asWritten(call), nil)
	if err != nil && (header == nil || errno.Of(err) == 0) {
		return exec.Result{}, err
	}
	rows, err := call.Evaluate(ctx, statement, false)
	if err != nil {
		return exec.Result{}, err
	}
	return exec.Result{Rows: &headedRows{Rows: rows, header: header}}, nil
}

func (q *query) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	statement, asked, err := q.rewrite(ctx, call)
	return append(exec.Steps("describe", exec.Direct, append(asked, q.asWritten(call))...), exec.Steps("send", exec.Direct, statement)...), err
}

// headedRows are rows under another header.
type headedRows struct {
	exec.Rows
	header exec.Header
}

func (r *headedRows) Names() []string        { return r.header.Names() }
func (r *headedRows) Columns() []value.Field { return r.header }
