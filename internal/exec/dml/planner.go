// Package dml plans INSERT, REPLACE, UPDATE and DELETE on listed tables.
//
// Every operator keeps three invariants: a row lies on the shard of its key,
// the copies of a broadcast table are equal, and no two shards hold the same
// value of a unique index. A statement that takes several of the servers' runs
// them all or not at all, and takes the sources in their order, since no server
// can see a deadlock across them.
package dml

import (
	"context"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Plan returns the operator for a parsed INSERT, REPLACE, UPDATE or DELETE that has Refs.
func Plan(s *sqltext.Statement) (exec.Node, error) {
	node, ok := s.AST.(*sqlparser.Insert)
	if !ok {
		c := newChange(s)
		if c.limit != nil && c.limit.Offset != nil {
			return nil, errno.New(errno.Parse, "You have an error in your SQL syntax; the LIMIT of an UPDATE or DELETE takes no offset")
		}
		return chooser(c.choose), nil
	}
	text, err := newInsertText(s, node)
	if err != nil {
		return nil, err
	}
	return &insertNode{text: text}, nil
}

// chooser is an operator that picks another for each call.
type chooser func(context.Context, *exec.Call) (exec.Node, error)

func (choose chooser) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	if call.Permit.Effects().Clock {
		defer call.Session.HoldClock()()
	}
	operator, err := choose(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	return operator.Run(ctx, call)
}

func (choose chooser) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	operator, err := choose(ctx, call)
	if err != nil {
		return nil, err
	}
	return operator.Steps(ctx, call)
}
