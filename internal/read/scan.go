package read

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/paging"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// merged merges the rows of a local SELECT that neither groups nor aggregates.
type merged struct {
	pager *paging.Pager
	text  *sqltext.Select
	scope *scope.Scope
	last  atomic.Pointer[typedQuery]
}

// typedQuery is a query for certain types of arguments, on which the types of
// its sort keys can depend.
type typedQuery struct {
	*scan.Query
	argTypes string
}

func (s *merged) bind(ctx context.Context, call *exec.Call, places []scope.Place) (*scan.Scan, error) {
	var types []byte
	if !s.text.OrderBy.Empty() {
		for _, span := range []sqltext.Span{s.text.Head, s.text.From, s.text.OrderBy} {
			for _, arg := range call.Args[s.text.ParamsBefore(span.From):s.text.ParamsBefore(span.To)] {
				types = fmt.Append(sqltext.AppendType(types, arg), call.Binary)
			}
		}
	}
	last, argTypes := s.last.Load(), string(types)
	if last == nil || last.argTypes != argTypes || s.text.Traits(s.text.OrderBy).UserVariable != "" {
		query, err := scan.NewQuery(ctx, call, s.text, s.scope, places[0])
		if err != nil {
			return nil, err
		}
		last = &typedQuery{query, argTypes}
		s.last.Store(last)
	}
	return last.Scan(call, places), nil
}

func (s *merged) window(ctx context.Context, call *exec.Call) (paging.Window, error) {
	offset, count, err := call.Limit(ctx, s.text.Node.Limit)
	if s.text.Node.Limit == nil && !call.Nested {
		count = s.scope.Settings.SelectLimit
	}
	return paging.Window{Offset: offset, Size: count}, err
}

func (s *merged) Run(ctx context.Context, call *exec.Call, places []scope.Place) (exec.Rows, error) {
	bound, err := s.bind(ctx, call, places)
	if err != nil {
		return nil, err
	}
	window, err := s.window(ctx, call)
	if err != nil {
		return nil, err
	}
	return s.pager.Page(ctx, bound, window)
}

func (s *merged) Steps(ctx context.Context, call *exec.Call, places []scope.Place) ([]exec.Step, error) {
	bound, err := s.bind(ctx, call, places)
	if err != nil {
		return nil, err
	}
	window, err := s.window(ctx, call)
	if err != nil {
		return nil, err
	}
	return s.pager.Steps(ctx, bound, window)
}

// openScan is a paging.Opener.
func openScan(ctx context.Context, call *exec.Call, q *sqltext.Select) (*scan.Scan, error) {
	s, err := scope.Analyze(call.Definitions(ctx), q.Statement)
	if err != nil {
		return nil, err
	}
	route, err := s.Route(call.Args)
	if err != nil {
		return nil, err
	}
	return (&merged{text: q, scope: s}).bind(ctx, call, route.Places)
}
