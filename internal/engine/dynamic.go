package engine

import (
	"context"
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// dynamicText returns the expression that gives PREPARE or EXECUTE IMMEDIATE
// its statement. It is empty for anything else.
func dynamicText(s *sqltext.Statement) sqltext.Span {
	switch {
	case s.Is(0, "PREPARE") && s.Is(2, "FROM"):
		return sqltext.Span{From: 3, To: len(s.Tokens)}
	case s.Is(0, "EXECUTE") && s.Is(1, "IMMEDIATE"):
		return sqltext.Span{From: 2, To: s.Find(s.All(), "USING")}
	}
	return sqltext.Span{}
}

// checkDynamic refuses dynamic SQL that names a listed table, since the first
// source would run it on its own rows alone. The text may be in a variable, so
// that source is asked for it.
func checkDynamic(ctx context.Context, call *run.Call, s *sqltext.Statement) error {
	span := dynamicText(s)
	if span.Empty() {
		return nil
	}
	query := s.Render(span, call.Logical()).Wrap("SELECT CAST(CONVERT(", " USING utf8mb4) AS BINARY) LIMIT 1")
	rows, err := call.Query(ctx, run.Target{Statement: call.Statement(query)}, false)
	if err != nil {
		return err
	}
	return run.Each(rows, func(row []driver.Value) error {
		text, _ := row[0].([]byte)
		if table := sqltext.Scan(string(text), call.Names).Mentioned(); table != "" {
			return fault.Refuse("run dynamic SQL that names the listed table "+table, "send the statement itself, or use database/sql's Prepare")
		}
		return nil
	})
}
