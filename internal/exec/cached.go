package exec

import (
	"context"
	"database/sql/driver"
	"slices"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Cached holds what an operator derives from its statement's Scope, for as
// long as that is current. It is safe for concurrent use.
type Cached[T any] struct {
	last atomic.Pointer[derived[T]]
}

type derived[T any] struct {
	scope *scope.Scope
	value T
}

// Get returns the statement's current Scope, and what derive made of it.
func (c *Cached[T]) Get(ctx context.Context, call *Call, s *sqltext.Statement, derive func(*scope.Scope) (T, error)) (*scope.Scope, T, error) {
	var none T
	if last := c.last.Load(); last != nil {
		if current, err := call.current(ctx, last.scope); err != nil {
			return nil, none, err
		} else if current {
			return last.scope, last.value, nil
		}
	}
	analyze := scope.Analyze
	if slices.ContainsFunc(call.Args, func(arg driver.Value) bool { _, ok := arg.(sqltext.FirstShard); return ok }) {
		analyze = scope.AnalyzeSettled
	}
	analysis, err := analyze(call.Definitions(ctx), s)
	if err != nil {
		return nil, none, err
	}
	value, err := derive(analysis)
	if err != nil {
		return nil, none, err
	}
	c.last.Store(&derived[T]{analysis, value})
	return analysis, value, nil
}

// Outdated reads the definitions of the statement's tables again, and reports
// whether they have changed since the last Get.
func (c *Cached[T]) Outdated(ctx context.Context, call *Call) bool {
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

func (c *Call) current(ctx context.Context, s *scope.Scope) (bool, error) {
	if settings, _, err := c.Settings(ctx); err != nil || settings.Key != s.Settings.Key {
		return false, err
	}
	for _, t := range s.Tables {
		def, err := c.Catalog.Table(ctx, c.Session, t.Table)
		if err != nil || def != t.Def {
			return false, err
		}
	}
	return true, nil
}
