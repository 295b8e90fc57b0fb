package plan

import (
	"cmp"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// unsharded brings the rows of tables that only the first source has to the
// other sources.
func (st statement) unsharded() rewriter {
	return first(st.substituting(st.scope.UnshardedParts), st.joining(func(it *scope.Item) bool { return it.Unsharded }, true))
}

// joined is a table in the FROM clause of a block.
type joined struct {
	block *scope.Block
	item  *scope.Item
	// span is its name, alias and hints. It is empty if they cannot be told, or if its rows are locked.
	span sqltext.Span
}

func (st statement) joined(b *scope.Block, item *scope.Item) joined {
	j, clauses := joined{block: b, item: item}, st.clauses(b)
	if tables := st.FromTables(clauses.From); len(tables) == len(b.Items) && clauses.Lock.Empty() {
		j.span = tables[slices.Index(b.Items, item)]
	}
	return j
}

// conditions returns those that a table's block puts on it alone.
func (st statement) conditions(j joined) sqltext.Expr {
	if j.item.Optional {
		return sqltext.Expr{}
	}
	return st.conditionsOn(j.block, j.item)
}

// joining returns the rewriter, if any, that puts derived tables in place of the
// wanted ones. Filtered says that their conditions are applied as they are read.
func (st statement) joining(wanted func(*scope.Item) bool, filtered bool) func() rewriter {
	var tables []joined
	for _, b := range st.scope.Blocks {
		for _, item := range b.Items {
			if wanted(item) {
				if j := st.joined(b, item); !slices.ContainsFunc(tables, func(other joined) bool { return other.span == j.span }) {
					tables = append(tables, j)
				}
			}
		}
	}
	rewrite := func(exec.Header) (exec.Node, error) {
		b := &builder{statement: st, speculative: filtered}
		for _, j := range tables {
			var conditions sqltext.Expr
			if filtered {
				conditions = st.conditions(j)
			}
			if err := b.join(j, conditions); err != nil {
				return nil, err
			}
		}
		return b.node()
	}
	return func() rewriter {
		if len(tables) == 0 {
			return nil
		}
		return rewrite
	}
}

// join replaces a table by a part: its rows that pass conditions, with the
// columns that the statement names.
func (b *builder) join(j joined, conditions sqltext.Expr) error {
	if j.span.Empty() {
		return fault.Refuse("lock or join "+j.item.Name+" in this way across shards, since not every source has it", "make it a broadcast table")
	}
	columns, err := b.namedColumns(j)
	if err != nil {
		return err
	}
	var query sqltext.Builder
	p, err := b.part(query.Text("SELECT ", columns, " FROM ").Add(b.render(j.span)).Clause(" WHERE ", conditions).Expr())
	if err != nil {
		return err
	}
	use := &scope.Block{Parent: j.block, Use: scope.Use{Kind: scope.AsTable, Item: j.item}}
	if err := b.checkDocuments(use, sqltext.Span{}, p.Shape); err != nil {
		return err
	}
	kind, err := b.sortable(p.Shape, []*scope.Block{use})
	b.replace(j.span, b.table(kind, sqltext.Quote(j.item.Name)))
	return err
}

// namedColumns returns the select list that gives what the statement may use of a table.
func (st statement) namedColumns(j joined) (string, error) {
	if st.Mentions("NATURAL", st.All()) || j.block.Node != nil && j.block.Use.Kind != scope.AsTest && slices.ContainsFunc(j.block.Node.GetColumns(), func(column sqlparser.SelectExpr) bool {
		star, ok := column.(*sqlparser.StarExpr)
		return ok && (star.TableName.IsEmpty() || star.TableName.Name.String() == j.item.Name)
	}) {
		return "*", nil
	}
	header, err := st.defs.Header(st.render(j.span).Wrap("SELECT * FROM ", ""))
	var columns []string
	for _, name := range header.Names() {
		if st.Env.Layout.Sources[0].Config.ColumnsWithAlias {
			name = name[min(len(name), len(j.item.Name)+1):]
		}
		if st.Mentions(name, st.All()) {
			columns = append(columns, sqltext.Quote(name))
		}
	}
	return cmp.Or(strings.Join(columns, ", "), "1"), err
}

// lookup answers a subquery that equates a table's shard key with a column of
// an outer table that is not sharded. In the first table's place it puts the rows
// that any outer row can ask for.
func (st statement) lookup() (found rewriter) {
	for _, b := range st.scope.Blocks {
		if found != nil || !b.Correlated || !b.NeedsMerge() || b.Node == nil || b.Use.United || st.followsAssignment(b) {
			continue
		}
		for _, item := range b.Items {
			b.Equated(item, func(key, other *sqlparser.ColName) {
				inner, outer := st.tableOf(b, key), st.tableOf(b, other)
				if inner.span.Empty() || outer.span.Empty() || !b.Confined([]sqlparser.Expr{key}) || outer.block == b || outer.item.Sharded() {
					return
				}
				var asked sqltext.Builder
				asked.Text(qualified(inner.item.Name, key.Name.String()), " IN (SELECT ", qualified(outer.item.Name, other.Name.String()), " FROM ").
					Add(st.render(outer.span)).Clause(" WHERE ", st.conditions(outer)).Text(")").Clause(" AND ", st.conditions(inner))
				found = func(exec.Header) (exec.Node, error) {
					b := &builder{statement: st, speculative: true}
					if err := b.join(inner, asked.Expr()); err != nil {
						return nil, err
					}
					return b.node()
				}
			})
		}
	}
	return found
}

// tableOf finds the table of a column that b names, unless that is a derived one.
func (st statement) tableOf(b *scope.Block, column *sqlparser.ColName) joined {
	item := b.Resolve(column)
	for b != nil && !slices.Contains(b.Items, item) {
		b = b.Parent
	}
	if b == nil || item.Table == nil && !item.Unsharded {
		return joined{}
	}
	return st.joined(b, item)
}

// followsAssignment reports whether b may see a value that an UPDATE has just assigned.
func (st statement) followsAssignment(b *scope.Block) bool {
	if _, ok := st.AST.(*sqlparser.Update); !ok {
		return false
	}
	c, at := st.ChangeClauses(), st.BlockSpan(b.Node).From
	return st.Find(span(c.From.To, c.Head.To), ",") < at && at < c.Head.To
}
