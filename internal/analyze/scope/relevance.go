package scope

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// search is a MATCH, with the block that it stands in.
type search struct {
	*sqlparser.MatchExpr
	block *Block
	// partial says that it may search a table that has several shards.
	partial bool
}

// noteSearch notes a MATCH whose columns are resolved by names.
func (a *analyzer) noteSearch(names *Block, match *sqlparser.MatchExpr) {
	items := names.Items
	if it := names.Resolve(match.Columns[0]); it != nil {
		items = []*Item{it}
	}
	split := func(t *Table) bool { return t.Sharded() && len(t.Shards) > 1 }
	partial := slices.ContainsFunc(items, func(it *Item) bool {
		if it.Table != nil {
			return split(it.Table)
		}
		return !it.Unsharded && slices.ContainsFunc(a.scope.Tables, split)
	})
	a.searches = append(a.searches, search{match, a.current, partial})
}

// checkSearches refuses a MATCH whose answer depends on how often words occur.
// A shard knows that only of its own rows, so this holds on one shard too.
func (a *analyzer) checkSearches() error {
	for _, s := range a.searches {
		switch {
		case !s.partial:
		case s.Option == sqlparser.QueryExpansionOpt, s.Option == sqlparser.NaturalLanguageModeWithQueryExpansionOpt:
			return fault.Refuse("use MATCH WITH QUERY EXPANSION on a sharded table, since each shard would take the words from its own rows", "keep the table on one shard")
		case !isCondition(a.text.AST, s.MatchExpr):
			return fault.Refuse("use the relevance of MATCH on a sharded table, since each shard ranks by its own rows",
				"keep the table on one shard, or rank in the program")
		case s.Option == sqlparser.BooleanModeOpt:
		case slices.ContainsFunc(a.scope.Tables, func(t *Table) bool { return t.Sharded() && (t.Def.NonTransactional || t.Def.View) }):
			return fault.Refuse("use MATCH in natural language mode on a sharded table that is not InnoDB, since each shard leaves out the words of half its own rows",
				"keep the table on one shard")
		case a.showsOrder(s.block):
			return fault.Refuse("sort by the relevance of MATCH on a sharded table, as natural language mode does without ORDER BY, since each shard ranks by its own rows",
				"add an ORDER BY if any order will do, or keep the table on one shard")
		}
	}
	return nil
}

// isCondition reports whether a statement asks of match only whether it is zero.
func isCondition(statement sqlparser.SQLNode, match *sqlparser.MatchExpr) (found bool) {
	sqlparser.Rewrite(statement, func(cursor *sqlparser.Cursor) bool {
		if node, ok := cursor.Node().(*sqlparser.MatchExpr); !ok || node != match {
			return true
		}
		switch parent := cursor.Parent().(type) {
		case *sqlparser.Where, *sqlparser.JoinCondition, *sqlparser.AndExpr, *sqlparser.OrExpr, *sqlparser.XorExpr, *sqlparser.NotExpr, *sqlparser.IsExpr:
			found = true
		case *sqlparser.ComparisonExpr:
			found = isZero(parent.Left) || isZero(parent.Right)
		case *sqlparser.FuncExpr:
			found = parent.Name.EqualString("if") && parent.Exprs[0] == sqlparser.Expr(match)
		}
		return false
	}, nil)
	for _, c := range sqltext.All[*sqlparser.CaseExpr](statement) {
		found = found || c.Expr == nil && slices.ContainsFunc(c.Whens, func(when *sqlparser.When) bool { return when.Cond == sqlparser.Expr(match) })
	}
	return found
}

func isZero(e sqlparser.Expr) bool {
	literal, ok := e.(*sqlparser.Literal)
	return ok && (literal.Type == sqlparser.IntVal || literal.Type == sqlparser.DecimalVal) && strings.Trim(literal.Val, "0.") == ""
}

// showsOrder reports whether the order in which b finds its rows can show in the answer.
func (a *analyzer) showsOrder(b *Block) bool {
	switch node := a.text.AST.(type) {
	case *sqlparser.Update:
		if b == a.scope.Top {
			return node.Limit != nil && len(node.OrderBy) == 0
		}
	case *sqlparser.Delete:
		if b == a.scope.Top {
			return node.Limit != nil && len(node.OrderBy) == 0
		}
	case *sqlparser.Union:
		if b != nil && b.Parent == nil && b.Node.Limit == nil && len(node.OrderBy) > 0 {
			return listsRows(b.Node)
		}
	}
	if b != nil && b.Node != nil && len(b.Items) > 0 && b.identifiedBy(nil) {
		return false
	}
	if b == nil || b.Node == nil || listsRows(b.Node) {
		return true
	}
	switch aggregate, _ := sqltext.Aggregates(b.Node); {
	case len(b.Node.OrderBy) > 0, b.Node.GroupBy != nil, aggregate, b.Use.Kind == AsTest:
		return false
	case b.Node.Limit != nil:
		return true
	}
	return b.Use.Kind != AsSet && b.Use.Kind != AsValue && a.showsOrder(b.Parent)
}
