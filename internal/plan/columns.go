package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// block returns the parts of an inner block's own text, or nil.
func (st statement) block(b *scope.Block) *sqltext.Select {
	return st.SelectIn(b.Node, st.BlockSpan(b.Node))
}

// namedColumns returns the select list that gives what the statement may use of a table.
func (st statement) namedColumns(ctx context.Context, call *exec.Call, b *scope.Block, item *scope.Item, table sqltext.Expr) (string, error) {
	if st.mentions("NATURAL", st.All()) || slices.ContainsFunc(b.Node.GetColumns(), func(column sqlparser.SelectExpr) bool {
		star, ok := column.(*sqlparser.StarExpr)
		return ok && (star.TableName.IsEmpty() || star.TableName.Name.String() == item.Name)
	}) {
		return "*", nil
	}
	header, err := materialize.Header(ctx, call, table.Wrap("SELECT * FROM ", ""))
	var columns []sqltext.Expr
	for _, name := range header.Names() {
		if call.Layout.Sources[0].Config.ColumnsWithAlias {
			name = name[min(len(name), len(item.Name)+1):]
		}
		if st.mentions(name, st.All()) {
			columns = append(columns, plain(sqltext.Quote(name)))
		}
	}
	if len(columns) == 0 {
		return "1", err
	}
	return sqltext.Join(", ", columns...).SQL, err
}

// checkPadding refuses a BINARY column of a UNION's branch, which a held table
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

// checkDocuments refuses a value of table, the rows of b, that a JSON document
// would show otherwise: MySQL tags bytes with their type, and MariaDB has true
// and false for a condition that it has not stored.
func (st statement) checkDocuments(b *scope.Block, table *value.Table) error {
	var outputs []scope.Output
	var at sqltext.Span
	if b.Node != nil {
		outputs, at = b.Outputs(b.Node), st.BlockSpan(b.Node)
	}
	for i, c := range table.Columns {
		lost := c.Tagged()
		if st.scope.Settings.MariaDB {
			lost = i < len(outputs) && isCondition(outputs[i].Expr) && (b.Use.Kind == scope.AsValue || merges(b))
		}
		if !lost {
			continue
		}
		if item := b.Use.Item; item != nil && i < len(item.Columns()) {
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
func (st statement) selectList(call *exec.Call, p part, table *value.Table) (sqltext.Expr, error) {
	if p.quotient {
		return st.restored(table.Columns[0])
	}
	// A constant yields its type and collation to what it meets. A column does not.
	b := p.uses[0]
	q := st.block(b)
	if q == nil || len(q.Items) != len(table.Columns) || b.Use.Kind == scope.AsTable && !b.Use.United {
		return plain("*"), nil
	}
	columns, constants := make([]sqltext.Expr, len(q.Items)), false
	for i, column := range b.Node.GetColumns() {
		columns[i] = plain(sqltext.Quote(table.Columns[i].Name))
		if item, ok := column.(*sqlparser.AliasedExpr); ok {
			switch item.Expr.(type) {
			case *sqlparser.Literal, *sqlparser.NullVal, *sqlparser.Argument:
				columns[i], constants = st.Render(q.Items[i], call.Logical()).Wrap("", " AS "+columns[i].SQL), true
			}
		}
	}
	if !constants {
		return plain("*"), nil
	}
	return sqltext.Join(", ", columns...), nil
}
