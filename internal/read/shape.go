package read

import (
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec/aggregate"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/plan"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// shape decides how a statement runs across shards. It accepts only what is
// known to be safe.
func (p *Planner) shape(text *sqltext.Statement, s *scope.Scope) *shape {
	if err := unsafeAcrossShards(text, s.Settings.MariaDB); err != nil {
		return &shape{refusal: err}
	}
	if named := plan.NameColumns(text, s); named != nil {
		return &shape{rewritten: named}
	}
	if sorted := plan.OrderBranches(text, s); sorted != nil {
		return &shape{rewritten: sorted}
	}
	shape := p.localShape(text.Select(), s)
	shape.rewritten = plan.Plan(text, s)
	return shape
}

func (p *Planner) localShape(q *sqltext.Select, s *scope.Scope) *shape {
	switch {
	case s.NotLocal != nil:
		return &shape{refusal: s.NotLocal}
	case q == nil:
		return &shape{refusal: fault.Refuse("merge a query in parentheses across shards", "leave out the parentheses")}
	case countsRows(q, s):
		return &shape{across: newCount(p.Pager, q, s)}
	}
	aggregates, window := sqltext.Aggregates(q.Node)
	switch {
	case window && !s.Top.GroupsWithinShards(q.Node):
		return &shape{refusal: fault.Refuse("run this window function across shards, since a partition or a group may span several", scope.Materialize("its rows"))}
	case window && (aggregates || q.Node.GroupBy != nil || q.Node.Distinct):
		return &shape{refusal: fault.Refuse("run a window function beside GROUP BY or DISTINCT across shards", "put the query in a derived table, and its ORDER BY and LIMIT outside")}
	case aggregates || q.Node.GroupBy != nil || q.Node.Distinct || !s.Top.GroupsWithinShards(q.Node):
		return &shape{across: aggregate.New(q, s)}
	}
	return &shape{across: &merged{pager: p.Pager, text: q, scope: s}}
}

// unsafeAcrossShards refuses what gives another answer when several servers
// each evaluate a part of it.
func unsafeAcrossShards(text *sqltext.Statement, mariaDB bool) error {
	if name := sqltext.UnknownFunction(text.AST); name != "" {
		return fault.Refuse("call "+name+"() across shards, since it is not a built-in function that the driver knows",
			"compute it in the program, or run one query for each value of the shard key")
	}
	for i := range text.Tokens {
		switch {
		case text.Is(i, "INTO"), text.Is(i, "SQL_CALC_FOUND_ROWS"):
			return fault.Refuse("use "+strings.ToUpper(text.Name(i))+" across shards", "read the rows, or count them with COUNT(*)")
		case text.Is(i, "RAND") && text.Is(i+1, "(") && !text.Is(i+2, ")"):
			return fault.Refuse("use RAND() with a seed across shards, since each shard would repeat the sequence", "for a shuffle that can be repeated, sort by a hash such as MD5(CONCAT(id, seed))")
		case mariaDB && text.Is(i, "INTERSECT", "EXCEPT") && text.Is(i+1, "ALL"):
			return fault.Refuse("use "+strings.ToUpper(text.Name(i))+" ALL across shards on MariaDB, which can loop over it for ever", "count each side's duplicates with GROUP BY, and compare the counts")
		}
	}
	return nil
}

func hasLimit(text *sqltext.Statement) bool {
	query, ok := text.AST.(sqlparser.TableStatement)
	aggregate, _ := sqltext.Aggregates(text.AST)
	if sel, isSelect := text.AST.(*sqlparser.Select); isSelect && aggregate && sel.GroupBy == nil {
		return false // a pager's count, with the page's LIMIT left on it
	}
	return ok && query.GetLimit() != nil
}
