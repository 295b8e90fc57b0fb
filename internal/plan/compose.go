// Package plan answers statements that no shard can evaluate over its own
// rows, by running simpler ones.
//
// Each operator removes one obstacle: it reads what an inner query gives on all
// shards, puts those rows in the statement's text in its place, and runs that
// text as a statement of its own. So every expression is still evaluated by a
// server, and what is left is merged, grouped and paged as any other statement.
package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Plan returns the operator for a statement that is not local, stands in
// parentheses or reads an unlisted table. It returns nil if there is none.
func Plan(text *sqltext.Statement, s *scope.Scope) exec.Node {
	st := statement{text, s}
	steps := planSteps(st)
	if steps == nil {
		return nil
	}
	return cmp.Or(planClock(st), steps)
}

func planSteps(st statement) exec.Node {
	s := st.scope
	switch {
	case s.Final:
		return nil
	case s.Top != nil && st.Select() == nil:
		return planParentheses(st)
	case s.NotLocal == nil && s.Unlisted == "":
		return nil
	case s.NotLocal == nil:
		return composed{st, unlisted{st}}
	}
	if operator := planInnerParentheses(st); operator != nil {
		return operator
	}
	if s.Top == nil {
		return planUnion(st)
	}
	if parts := s.Parts(); len(parts) > 0 {
		if counter := planCount(st, parts); counter != nil {
			return counter
		}
		return composed{st, substitution{st, parts}}
	}
	if operator := planCorrelated(st); operator != nil {
		return operator
	}
	if operator := planLookup(st); operator != nil {
		return operator
	}
	if s.Top.Unsettled() {
		return composed{st, outerJoin{st}}
	}
	if parts := s.DerivedParts(); len(parts) > 0 {
		return composed{st, substitution{st, parts}}
	}
	return nil
}

// statement is a statement with its analysis.
type statement struct {
	*sqltext.Statement
	scope *scope.Scope
}

// rewriter turns a statement into one that is nearer to being local.
type rewriter interface {
	// rewrite runs what it needs to. Header is that of the statement.
	rewrite(ctx context.Context, call *exec.Call, header exec.Header) (sqltext.Expr, error)
	Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error)
}

// composed runs a rewritten statement under the header of the original.
type composed struct {
	statement
	rewriter
}

// header returns the statement's columns, or the error that one server finds in it.
func (st statement) header(ctx context.Context, call *exec.Call) (exec.Header, error) {
	if st.scope.Settings.SelectLimit != exec.NoLimit {
		return nil, fault.Refuse("run a query in several steps under sql_select_limit, which would cut each step short", "set it to DEFAULT, and use LIMIT")
	}
	return materialize.Header(ctx, call, st.Whole(call.Logical()))
}

func (c composed) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	header, err := c.header(ctx, call)
	if err != nil {
		return exec.Result{}, err
	}
	rewritten, err := c.rewrite(ctx, call, header)
	if err != nil {
		return exec.Result{}, ownMistake(err)
	}
	inner := call.Cost.Technique
	result, err := call.Run(ctx, rewritten)
	if err != nil {
		return exec.Result{}, ownMistake(err)
	}
	// The cost names the way in which a page was located, whichever step did it.
	unremarkable := []exec.Technique{"", exec.Direct, exec.FanOut, exec.Plain}
	if !slices.Contains(unremarkable, inner) {
		call.Cost.Technique = inner
	} else if call.Cost.Technique == exec.Direct {
		call.Cost.Technique = exec.FanOut
	}
	rows, err := under(header, result.Rows)
	return exec.Result{Rows: rows}, err
}

// separationErrors are what a server says of a part that has lost its
// surroundings: a name is unknown or comes twice, collations no longer yield to
// each other, or MATCH finds no index.
var separationErrors = []errno.Number{
	errno.BadField, errno.UnknownTable, errno.DupFieldName,
	errno.CantAggregate2Collations, errno.CantAggregate3Collations, errno.CantAggregateNCollations,
	errno.FTMatchingKeyNotFound, errno.WrongArguments, errno.TableCantHandleFT,
}

// ownMistake makes a refusal of an error that the original, which a server has
// accepted, would not have given.
func ownMistake(err error) error {
	server, ok := err.(*mysql.MySQLError) //nolint:errorlint // the backend never wraps one
	if !ok || !errno.Is(err, separationErrors...) {
		return err
	}
	return fault.Refuse("run a part of this query by itself across shards ("+server.Message+")",
		"qualify each column with its table, and give each selected expression an alias and a collation; or run the inner query first")
}

// then is the last step of a plan: a statement that is planned once the rows
// that stand in angle brackets are known.
func then(rest sqltext.Expr) exec.Step {
	step := exec.LocalStep("then", exec.FanOut, rest.SQL)
	step.Args = rest.Args
	return step
}
