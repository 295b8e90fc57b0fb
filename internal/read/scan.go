package read

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/fetch"
	"github.com/shardmysql/shardmysql/internal/paging"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/scope"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// scan merges the rows of a local SELECT that neither groups nor aggregates.
type scan struct {
	pager *paging.Pager
	text  *sqltext.Select
	scope *scope.Scope
	last  atomic.Pointer[typedQuery]
}

// typedQuery is a query for certain types of arguments, on which the types of
// its sort keys can depend.
type typedQuery struct {
	*fetch.Query
	argTypes string
}

func (s *scan) bind(ctx context.Context, call *run.Call, places []scope.Place) (*fetch.Scan, error) {
	var types []byte
	if !s.text.OrderBy.Empty() {
		for _, span := range []sqltext.Span{s.text.Head, s.text.From, s.text.OrderBy} {
			for _, arg := range call.Args[s.text.ParamsBefore(span.From):s.text.ParamsBefore(span.To)] {
				types = fmt.Appendf(types, "%T %t ", arg, call.Binary)
			}
		}
	}
	last, argTypes := s.last.Load(), string(types)
	if last == nil || last.argTypes != argTypes || s.text.Traits(s.text.OrderBy).UserVariable != "" {
		query, err := fetch.NewQuery(ctx, call, s.text, s.scope, places[0])
		if err != nil {
			return nil, err
		}
		last = &typedQuery{query, argTypes}
		s.last.Store(last)
	}
	return last.Scan(call, places), nil
}

func (s *scan) window(ctx context.Context, call *run.Call) (paging.Window, error) {
	offset, count, err := call.Limit(ctx, s.text.Node.Limit)
	if s.text.Node.Limit == nil && !call.Nested {
		count = s.scope.Settings.SelectLimit
	}
	return paging.Window{Offset: offset, Size: count}, err
}

func (s *scan) Run(ctx context.Context, call *run.Call, places []scope.Place) (run.Rows, error) {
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

func (s *scan) Explain(ctx context.Context, call *run.Call, places []scope.Place) ([]run.Step, error) {
	bound, err := s.bind(ctx, call, places)
	if err != nil {
		return nil, err
	}
	window, err := s.window(ctx, call)
	if err != nil {
		return nil, err
	}
	return s.pager.Explain(ctx, bound, window)
}

// openScan is a paging.Opener.
func openScan(ctx context.Context, call *run.Call, q *sqltext.Select) (*fetch.Scan, error) {
	s, err := scope.Analyze(ctx, call, q.Statement)
	if err != nil {
		return nil, err
	}
	route, err := s.Route(call)
	if err != nil {
		return nil, err
	}
	return (&scan{text: q, scope: s}).bind(ctx, call, route.Places)
}
