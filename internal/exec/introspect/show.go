package introspect

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// show is DESCRIBE, or SHOW COLUMNS, INDEX or CREATE TABLE, for a sharded or
// broadcast table.
type show struct {
	text  *sqltext.Statement
	table *layout.Table
	// name is the table's name, with its database's.
	name sqltext.Span
}

func planShow(env *exec.Env, s *sqltext.Statement, asWritten func(*sqltext.Statement) exec.Node) (exec.Node, error) {
	switch at := s.Skip(1, "EXTENDED", "FULL"); {
	case s.Is(at, "TABLES"):
		return planList(env, s, at+1, asWritten)
	case s.Is(at, "TABLE") && s.Is(at+1, "STATUS"):
		return planList(env, s, at+2, asWritten)
	case s.Is(at, "TRIGGERS"):
		return &withoutOwn{Node: asWritten(s)}, nil
	case s.Is(at, "PROCEDURE", "FUNCTION") && s.Is(at+1, "STATUS"):
		return &withoutOwn{Node: asWritten(s), name: 1}, nil
	case s.Is(at, "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS"), s.Is(at, "CREATE") && s.Is(at+1, "TABLE"):
		if t, span := tableAt(env, s, at+2); t != nil {
			return &show{text: s, table: t, name: span}, nil
		}
		return asWritten(s), nil
	}
	return nil, nil
}

func (s *show) target(call *exec.Call) exec.Target {
	face := s.table.Shards[schema.Face(s.table)]
	sql := s.text.Edited(call.Logical(), sqltext.Replace(s.name, sqltext.Plain(sqltext.Quote(face.Table))))
	return exec.Target{Source: face.Source, Physical: face.Table, Logical: face.Table, Statement: call.Statement(sql)}
}

func (s *show) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	call.Cost.Technique = exec.Direct
	names, target := call.Catalog.Names(), s.target(call)
	result, err := buffer(ctx, call, target)
	if err != nil {
		return exec.Result{}, names.InError(target.Source, err)
	}
	tableColumn, textColumn := slices.Index(result.Names(), "Table"), slices.Index(result.Names(), "Create Table")
	for _, row := range result.Rows {
		if tableColumn >= 0 {
			row[tableColumn] = []byte(s.table.Name)
		}
		if textColumn < 0 {
			continue
		}
		text, _ := row[textColumn].([]byte)
		creation := names.InCreation(target.Source, target.Physical, string(text))
		if tokens := sqltext.Scan(creation, call.Names); s.table.Sharded() && tokens.Mentions("AUTO_INCREMENT", tokens.All()) {
			next, err := s.counter(ctx, call)
			if err != nil {
				return exec.Result{}, err
			}
			creation = schema.WithCounter(creation, next)
		}
		row[textColumn] = []byte(creation)
	}
	return exec.Result{Rows: result}, nil
}

// counter returns the highest AUTO_INCREMENT value of any shard.
func (s *show) counter(ctx context.Context, call *exec.Call) (next uint64, err error) {
	for _, shard := range s.table.Shards {
		lease, err := call.Session.Lease(ctx, session.Request{Sources: []int{shard.Source}})
		if err != nil {
			return 0, err
		}
		creation, err := call.Catalog.Names().ShowCreate(ctx, lease.Conn(shard.Source), shard.Source, shard.Table)
		lease.Release()
		if err != nil {
			return 0, err
		}
		if creation != nil {
			next = max(next, creation.Counter)
		}
	}
	return next, nil
}

func (s *show) Steps(_ context.Context, call *exec.Call) ([]exec.Step, error) {
	return exec.Steps("send", exec.Direct, s.target(call)), nil
}

// buffer reads all the rows of a target. They describe tables, so they are few.
func buffer(ctx context.Context, call *exec.Call, target exec.Target) (all *exec.Buffer, err error) {
	all = &exec.Buffer{}
	all.Header, err = call.Ask(ctx, target, func(row []driver.Value) error {
		all.Rows = append(all.Rows, exec.Keep(row))
		return nil
	})
	return all, err
}
