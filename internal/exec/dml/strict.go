package dml

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// What is an error within a write in strict mode is only a warning in a SELECT.
// So the driver asks for the warnings of each query that it runs ahead of a write.

// inputReader runs queries on logical tables whose rows go into a write.
type inputReader struct {
	call     *exec.Call
	settings *value.Settings
	// strict says that their warnings can fail the write.
	strict bool
}

// reader is never strict for MariaDB's DELETE, which no warning fails.
func (c *change) reader(call *exec.Call, settings *value.Settings) inputReader {
	return inputReader{call, settings, strings.Contains(settings.SQLMode, "STRICT_") && !c.ignores && (c.assignments != nil || !settings.MariaDB)}
}

// warned is what strict mode makes of a query's warnings.
type warned struct {
	// warning is the first, as an error, or nil.
	warning error
	// direct says that one server ran the whole query.
	direct bool
}

// watch runs work, which reads to the end with the call that it is given, and
// may be run twice.
func (f inputReader) watch(work func(*exec.Call) error) (warned, error) {
	cost := f.call.Cost
	defer func(technique exec.Technique) { cost.Technique = technique }(cost.Technique)
	for _, roomy := range []bool{false, true} {
		part := f.call.Part(f.call.Args)
		part.Feed, cost.Technique = &exec.Feed{Strict: f.strict, AllWarnings: roomy}, ""
		if err := work(part); err != nil {
			return warned{}, err
		}
		if overflowed, warning := part.Feed.Outcome(); warning != nil || !overflowed {
			return warned{warning, cost.Technique == exec.Direct}, nil
		}
	}
	return warned{}, fault.Refuse("tell whether strict mode fails this write across shards, since a query in it gives more warnings than a server keeps",
		"remove their cause, which SHOW WARNINGS gives after that query on a source")
}

// queryResult is the result of a query.
type queryResult struct {
	header []value.Field
	rows   [][]driver.Value
	warned
}

// query is run for a SELECT that is planned now, since its text depends on data.
func (f inputReader) query(ctx context.Context, e sqltext.Expr) (queryResult, error) {
	input, err := f.call.Planner.Plan(e)
	if err != nil {
		return queryResult{}, err
	}
	return f.run(ctx, input)
}

// values is queryDigits for rows that a write needs whatever else it finds.
func (f inputReader) values(ctx context.Context, e sqltext.Expr) ([]selected, [][]driver.Value, error) {
	columns, found, err := f.queryDigits(ctx, e)
	if err == nil {
		err = f.strictError(ctx, e, len(found.rows), found.warned)
	}
	return columns, found.rows, err
}

// strictError returns the error, if any, with which one server would fail a write
// that evaluates the query e, which gave so many rows.
func (f inputReader) strictError(ctx context.Context, e sqltext.Expr, rows int, w warned) error {
	if w.warning == nil || w.direct {
		return w.warning
	}
	text := sqltext.Scan(e.SQL, f.call.Names)
	if err := text.Parse(); err != nil {
		return err
	}
	limits, q := constructsOf(text, text.All()).limits, text.Select()
	if limits == 0 {
		return w.warning
	}
	if limits > 1 || q == nil || q.Node.Limit == nil {
		return refuseBeyondLimit(w.warning)
	}
	_, count, err := f.call.Part(e.Args).Limit(ctx, q.Node.Limit)
	if err != nil {
		return err
	}
	if aggregate, _ := sqltext.Aggregates(q.Node.SelectExprs); q.From.Empty() || aggregate && q.GroupBy.Empty() || uint64(rows) < count && q.Node.Limit.Offset == nil {
		return w.warning // the LIMIT spared no row
	}
	cut, err := f.limitBound(ctx, q, e.Args, w.warning)
	if err != nil {
		return err
	}
	return cut.strictError(ctx)
}

func refuseBeyondLimit(warning error) error {
	return fault.Refuse(fmt.Sprintf("tell whether one server would stop at a LIMIT before the row that fails this write in strict mode (%v)", warning),
		"keep the expression from that row's value, as with NULLIF or CASE")
}
