// Package introspect answers SHOW, DESCRIBE and queries of information_schema
// with logical tables. One shard of each listed table, its face, stands for it
// under the logical name; the other shards and the driver's own tables are hidden.
package introspect

import (
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Plan returns the operator for a statement that asks about tables, or nil if s
// is of another kind. asWritten must return one that sends s to the first source.
func Plan(env *exec.Env, s *sqltext.Statement, asWritten func(*sqltext.Statement) exec.Node) (exec.Node, error) {
	switch {
	case len(env.Layout.Tables()) == 0:
		return nil, nil
	case s.Is(0, "SHOW") && len(s.Executable) > 0 && s.Find(s.All(), "TABLES", "TABLE") < len(s.Tokens):
		return nil, fault.Refuse("run a /*! comment in a SHOW of tables", "write its content as plain SQL")
	case s.Is(0, "SHOW"):
		return planShow(env, s, asWritten)
	case s.Is(0, "DESC", "DESCRIBE", "EXPLAIN") && describesTable(s):
		if t, span := listedAt(env, s, 1); t != nil {
			return &show{text: s, table: t, name: span}, nil
		}
		return asWritten(s), nil
	}
	return planQuery(env, s)
}

// describesTable tells DESCRIBE table [column] from EXPLAIN statement.
func describesTable(s *sqltext.Statement) bool {
	end := 2
	if s.Is(2, ".") {
		end = 4
	}
	return s.Name(1) != "" && len(s.Tokens) <= end+1 && !s.Is(1, "SELECT", "TABLE", "SHARDS")
}

// listedAt reads the table's name at a token. The table is nil unless it is listed.
func listedAt(env *exec.Env, s *sqltext.Statement, at int) (*layout.Table, sqltext.Span) {
	span, database := sqltext.Span{From: at, To: at + 1}, env.Names.Database
	if s.Is(at+1, ".") {
		span.To, database = at+3, s.Name(at)
	}
	name := s.Name(span.To - 1)
	if s.Is(0, "SHOW") && s.Is(span.To, "FROM", "IN") {
		span.To, database = span.To+2, s.Name(span.To+1)
	}
	return env.Layout.Table(s.Resolve(database, name)), span
}
