// Package read plans SELECT statements that name a listed table.
package read

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/paging"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Planner plans the reads of one connector.
type Planner struct {
	Pager *paging.Pager
}

// NewPlanner returns a planner. It fails if a declared mark is not valid SQL.
func NewPlanner(env *exec.Env) (*Planner, error) {
	pager, err := paging.New(env, openScan)
	return &Planner{Pager: pager}, err
}

// Plan returns the operator for a parsed SELECT or UNION that has Refs.
func (p *Planner) Plan(s *sqltext.Statement) (exec.Node, error) {
	if c := s.Traits(s.All()).Connection; c != "" {
		return nil, fault.Refuse("use "+c+" in a statement on "+s.Refs[0].Table+", since it differs between connections",
			"select it by itself, and pass the value as an argument")
	}
	return &query{planner: p, text: s, readsClock: s.Traits(s.All()).Clock != ""}, nil
}

// query chooses, for each call, between sending a statement whole to the one
// place that has its rows, and the operator that works across shards.
type query struct {
	planner *Planner
	text    *sqltext.Statement
	shapes  exec.Cached[*shape]
	// readsClock says that the text holds NOW() or its like.
	readsClock bool
}

// across is an operator for a local statement, on the places of one call.
type across interface {
	Run(ctx context.Context, call *exec.Call, places []scope.Place) (exec.Rows, error)
	Steps(ctx context.Context, call *exec.Call, places []scope.Place) ([]exec.Step, error)
}

// shape is how a statement is run when no one place has all its rows.
type shape struct {
	// across is set for a local statement that has an operator here.
	across across
	// rewritten, if not nil, answers the statement by running others. It serves
	// where across is nil, or where the route is refused.
	rewritten exec.Node
	// refusal says why there is neither.
	refusal error
}

// choose returns the operator for this call.
func (q *query) choose(ctx context.Context, call *exec.Call) (exec.Node, error) {
	s, shape, err := q.shapes.Get(ctx, call, q.text, func(s *scope.Scope) (*shape, error) { return q.planner.shape(q.text, s), nil })
	if err != nil {
		return nil, err
	}
	route, err := s.Route(call.Args)
	byCursor := call.Cursor != nil && !call.Cursor.Taken.Load() && hasLimit(q.text)
	if locking, err := plan.Locking(call, q.text, s, route.Places); err != nil || locking != nil && !byCursor {
		return q.atOneTime(call, locking), err
	}
	_, pages := shape.across.(*merged)
	switch {
	case byCursor && (err != nil || !pages):
		return nil, fault.Refuse("page this query by a cursor", "use a SELECT that neither groups nor unites rows, on co-located tables; or page by OFFSET")
	case err == nil && route.Whole && !byCursor:
		return whole{q.text, route.Places[0]}, nil
	case err == nil && shape.across != nil:
		return q.atOneTime(call, placed{shape.across, route.Places}), nil
	case shape.rewritten != nil:
		return shape.rewritten, nil
	case err != nil:
		return nil, err
	}
	return nil, shape.refusal
}

// Run tries once more if the statement failed on a column or an index that the
// driver itself added, and that another process has just dropped.
func (q *query) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	result, err := q.run(ctx, call)
	if errno.Is(err, errno.BadField, errno.KeyDoesNotExist) && q.shapes.Outdated(ctx, call) {
		return q.run(ctx, call)
	}
	return result, err
}

func (q *query) run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	operator, err := q.choose(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	return operator.Run(ctx, call)
}

func (q *query) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	operator, err := q.choose(ctx, call)
	if err != nil {
		return nil, err
	}
	return operator.Steps(ctx, call)
}

// placed is an operator across shards, with the places of one call.
type placed struct {
	across across
	places []scope.Place
}

func (p placed) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	call.Cost.Technique = exec.FanOut
	rows, err := p.across.Run(ctx, call, p.places)
	return exec.Result{Rows: rows}, err
}

func (p placed) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	return p.across.Steps(ctx, call, p.places)
}
