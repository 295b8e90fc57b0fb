package engine

import (
	"context"
	"database/sql/driver"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/program"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// dynamicText returns the expression that gives PREPARE or EXECUTE IMMEDIATE
// its statement. It is empty for anything else.
func dynamicText(s *sqltext.Statement) sqltext.Span {
	switch {
	case s.Is(0, "PREPARE") && s.Is(2, "FROM"):
		return s.Rest(3)
	case s.Is(0, "EXECUTE") && s.Is(1, "IMMEDIATE"):
		return sqltext.Span{From: 2, To: s.Find(s.All(), "USING")}
	}
	return sqltext.Span{}
}

// dynamicPrograms returns what a plan can set off, through any dynamic SQL that it
// prepares or runs. It refuses such SQL if it names a sharded or broadcast table,
// since the first source would run it on its own rows alone.
func (c *Conn) dynamicPrograms(ctx context.Context, call *exec.Call, plan *Plan) (*program.Statement, error) {
	s := plan.text
	span := dynamicText(s)
	if span.Empty() {
		if s.Is(0, "EXECUTE") && c.session.Pinned() {
			return c.prepared[strings.ToLower(s.Name(1))], nil
		}
		return plan.programs, nil
	}
	// The text may be in a variable, so the first source is asked for it.
	if _, err := c.generation.programs.Check(ctx, c.session, plan.programs); err != nil {
		return nil, err
	}
	query := s.Render(span, call.Logical()).Wrap("SELECT CAST(CONVERT(", " USING utf8mb4) AS BINARY) LIMIT 1")
	var inner *program.Statement
	_, err := call.Ask(ctx, exec.Target{Statement: call.Statement(query)}, func(row []driver.Value) error {
		text, _ := row[0].([]byte)
		scanned := sqltext.Scan(string(text), call.Names)
		if table := scanned.Mentioned(); table != "" {
			return fault.Refuse("run dynamic SQL that names the sharded or broadcast table "+table, "send the statement itself, or use database/sql's Prepare")
		}
		inner = program.Scan(scanned)
		return nil
	})
	if err != nil || !s.Is(0, "PREPARE") {
		return inner, err
	}
	if _, err := c.generation.programs.Check(ctx, c.session, inner); err != nil {
		return nil, err
	}
	if c.prepared == nil || !c.session.Pinned() {
		c.prepared = map[string]*program.Statement{}
	}
	c.prepared[strings.ToLower(s.Name(1))] = inner
	return nil, nil
}
