package materialize

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Address makes a statement into a target.
type Address func(sqltext.Expr) exec.Target

// Header returns the columns of a SELECT or UNION on logical tables, or the
// error that a server finds in it. It reads no rows.
func Header(ctx context.Context, call *exec.Call, query sqltext.Expr) (exec.Header, error) {
	text := sqltext.Scan(query.SQL, call.Names)
	if err := text.Parse(); err != nil {
		return nil, err
	}
	address, in, err := somewhere(call, text, query.Args)
	if err != nil {
		return nil, err
	}
	return HeaderOf(ctx, call, address(WithoutRows(text, in)))
}

// HeaderOf sends a target that gives few rows or none, and returns its columns.
func HeaderOf(ctx context.Context, call *exec.Call, target exec.Target) (exec.Header, error) {
	rows, err := call.Query(ctx, target, false)
	if err != nil {
		return nil, err
	}
	header := rows.Columns()
	return header, exec.Drain(rows)
}

// WithoutRows renders a SELECT or UNION with LIMIT 0 in place of its own limit
// and locking clause.
func WithoutRows(text *sqltext.Statement, in sqltext.Binding) sqltext.Expr {
	span := text.All()
	for i := 0; i < span.To; i = text.Next(i) {
		if text.Is(i, "LIMIT") || text.LockAt(i) {
			if text.FindSetOperator(sqltext.Span{From: i, To: span.To}) == span.To {
				span.To = i
			}
		}
	}
	for text.Is(span.From, "(") && text.Next(span.From) == span.To && text.Find(text.Inside(span.From), "LIMIT") == span.To-1 {
		span = text.Inside(span.From)
	}
	return text.Render(span, in).Wrap("", " LIMIT 0")
}

// somewhere finds a source that has a shard of each table in text.
func somewhere(call *exec.Call, text *sqltext.Statement, args []driver.Value) (Address, sqltext.Binding, error) {
	for source := range call.Layout.Sources {
		physical := func(logical string) string {
			t := call.Layout.Table(logical)
			if t == nil {
				return logical
			}
			if i := slices.IndexFunc(t.Shards, func(s layout.Shard) bool { return s.Source == source }); i >= 0 {
				return t.Shards[i].Table
			}
			return ""
		}
		if slices.ContainsFunc(text.Refs, func(ref sqltext.TableRef) bool { return physical(ref.Table) == "" }) {
			continue
		}
		target := exec.Target{Source: source}
		if len(text.Refs) > 0 {
			target.Logical, target.Physical = text.Refs[0].Table, physical(text.Refs[0].Table)
		}
		return func(e sqltext.Expr) exec.Target {
			addressed := target
			addressed.Statement = call.Statement(e)
			return addressed
		}, sqltext.Binding{Args: args, Physical: physical}, nil
	}
	return nil, sqltext.Binding{}, fault.Refuse("combine tables of which no one source has a shard each", "query them one by one")
}
