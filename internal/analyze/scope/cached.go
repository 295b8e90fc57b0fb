package scope

import (
	"context"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Cached holds what an operator derives from its statement's Scope, for as
// long as that is current. It is safe for concurrent use.
type Cached[T any] struct {
	last atomic.Pointer[derived[T]]
}

type derived[T any] struct {
	scope *Scope
	value T
}

// Get returns the statement's current Scope, and what derive made of it.
func (c *Cached[T]) Get(ctx context.Context, call *exec.Call, s *sqltext.Statement, derive func(*Scope) (T, error)) (*Scope, T, error) {
	var none T
	if last := c.last.Load(); last != nil {
		if current, err := last.scope.Current(ctx, call); err != nil {
			return nil, none, err
		} else if current {
			return last.scope, last.value, nil
		}
	}
	scope, err := Analyze(ctx, call, s)
	if err != nil {
		return nil, none, err
	}
	for _, t := range scope.Tables {
		if err := t.CheckDefaults(s.AST); err != nil {
			return nil, none, err
		}
	}
	value, err := derive(scope)
	if err != nil {
		return nil, none, err
	}
	c.last.Store(&derived[T]{scope, value})
	return scope, value, nil
}

// Outdated reads the definitions of the statement's tables again, and reports
// whether they have changed since the last Get.
func (c *Cached[T]) Outdated(ctx context.Context, call *exec.Call) bool {
	last := c.last.Load()
	if last == nil {
		return false
	}
	for _, t := range last.scope.Tables {
		call.Catalog.Forget(t.Name)
		if def, err := call.Catalog.Table(ctx, call.Session, t.Table); err == nil && def.Fingerprint != t.Def.Fingerprint {
			return true
		}
	}
	return false
}
