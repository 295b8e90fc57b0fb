package plan

import (
	"cmp"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// checkPadding refuses a BINARY column of a UNION's branch, which a part
// has as a VARBINARY, if the UNION could pad it to the length of another branch's.
func (st statement) checkPadding(b *scope.Block, table *value.Table) error {
	declared := func(b *scope.Block, i int) string {
		if outputs := b.Outputs(b.Node); i < len(outputs) {
			if _, column := b.Column(outputs[i].Expr); column != nil {
				return column.FullType
			} else if sqlparser.IsNull(outputs[i].Expr) {
				return "null"
			}
		}
		return ""
	}
	for i, c := range table.Columns {
		if b.Use.United && strings.HasPrefix(declared(b, i), "binary") && slices.ContainsFunc(st.scope.Blocks, func(other *scope.Block) bool {
			return other.Use.United && other.Use.Item == b.Use.Item && other.Parent == b.Parent && other.Node != nil &&
				declared(other, i) != "null" && declared(other, i) != declared(b, i)
		}) {
			return fault.Refuse("unite the BINARY value "+c.Name+" with one of another type across shards", "CAST both AS BINARY, with no length, and pad them with RPAD where that is meant")
		}
	}
	return nil
}

// checkDocuments refuses a value of table, the rows of b in the tokens at, that a JSON document
// would show otherwise: MySQL tags bytes with their type, and MariaDB has true
// and false for a condition that it has not stored.
func (st statement) checkDocuments(b *scope.Block, at sqltext.Span, table *value.Table) error {
	var outputs []scope.Output
	if b.Node != nil {
		outputs = b.Outputs(b.Node)
	}
	for i, c := range table.Columns {
		lost := c.Tagged()
		if st.scope.Settings.MariaDB {
			lost = i < len(outputs) && isCondition(outputs[i].Expr) && (b.Use.Kind == scope.AsValue || merges(b))
		}
		if !lost {
			continue
		}
		if item := b.Use.Item; item != nil && len(item.Columns()) == len(table.Columns) {
			c.Name = cmp.Or(item.Columns()[i], c.Name)
		}
		if err := value.CheckDocuments(st.Statement, c.Name, at); err != nil {
			return err
		}
	}
	return nil
}

func isCondition(e sqlparser.Expr) bool {
	switch e := e.(type) {
	case *sqlparser.Min:
		return isCondition(e.Arg)
	case *sqlparser.Max:
		return isCondition(e.Arg)
	case sqlparser.BoolVal, *sqlparser.ComparisonExpr, *sqlparser.BetweenExpr, *sqlparser.IsExpr, *sqlparser.ExistsExpr,
		*sqlparser.AndExpr, *sqlparser.OrExpr, *sqlparser.XorExpr, *sqlparser.NotExpr:
		return true
	}
	return false
}

// selectList returns the columns that stand for those of a part, over its table.
func (st statement) selectList(b *scope.Block, table *value.Table) sqltext.Expr {
	// A constant yields its type and collation to what it meets. A column does not.
	q := st.block(b)
	if q == nil || len(q.Items) != len(table.Columns) || b.Use.Kind == scope.AsTable && !b.Use.United {
		return sqltext.Plain("*")
	}
	columns, constants := make([]sqltext.Expr, len(q.Items)), false
	for i, column := range b.Node.GetColumns() {
		columns[i] = sqltext.Plain(sqltext.Quote(table.Columns[i].Name))
		if item, ok := column.(*sqlparser.AliasedExpr); ok {
			switch item.Expr.(type) {
			case *sqlparser.Literal, *sqlparser.NullVal, *sqlparser.Argument:
				columns[i], constants = st.render(q.Items[i]).Wrap("", " AS "+columns[i].SQL), true
			}
		}
	}
	if !constants {
		return sqltext.Plain("*")
	}
	return sqltext.Join(", ", columns...)
}
