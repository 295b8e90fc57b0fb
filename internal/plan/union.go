package plan

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// branchColumn numbers the branches of a UNION ALL, which come in that order.
const branchColumn = "_branch"

// union runs a UNION. Where its branches distribute, each shard appends its
// own rows of them, and the shards' rows are merged as they stream. Otherwise
// the branches run one by one, and a server unites their rows. So it runs
// INTERSECT and EXCEPT too.
type union struct {
	substitution
	node *sqlparser.Union
}

func planUnion(st statement) exec.Node {
	node, ok := st.AST.(*sqlparser.Union)
	if open, _ := st.withEnd(0); st.FindSetOperator(st.All()) == len(st.Tokens) && st.Is(open, "(") {
		return planParentheses(st)
	}
	parts := st.scope.Parts()
	switch {
	case !ok:
		return nil
	case len(parts) == 0 && st.scope.Unlisted != "":
		return composed{st, unlisted{st}}
	case len(parts) == 0:
		return nil
	}
	return composed{st, union{substitution{st, parts}, node}}
}

// streams reports whether the UNION can be written as a derived UNION ALL.
func (u union) streams(header exec.Header) bool {
	var names []string
	for _, c := range header {
		name := strings.ToLower(c.Name)
		if name == "" || len(name) > 64 || strings.HasSuffix(name, " ") || strings.HasPrefix(name, "_") || slices.Contains(names, name) ||
			u.node.Distinct && !sorts(c.Type) {
			return false
		}
		names = append(names, name)
	}
	var nestedOK func(sqlparser.TableStatement) bool
	nestedOK = func(query sqlparser.TableStatement) bool {
		inner, ok := query.(*sqlparser.Union)
		return !ok || inner.Limit == nil && (u.node.Distinct || !inner.Distinct) && nestedOK(inner.Left) && nestedOK(inner.Right)
	}
	for i := range u.Tokens {
		if u.LockAt(i) {
			return false
		}
	}
	return u.scope.BranchesDistribute && u.scope.Unlisted == "" && !u.Intersects(u.All()) &&
		nestedOK(u.node.Left) && nestedOK(u.node.Right) &&
		!slices.ContainsFunc(u.node.OrderBy, func(term *sqlparser.Order) bool {
			_, column := term.Expr.(*sqlparser.ColName)
			_, position := scope.Position(term.Expr)
			return !column && !position
		})
}

// sorts reports whether the driver can sort by all of a type's values.
func sorts(name string) bool {
	return !slices.Contains([]string{"JSON", "GEOMETRY", "VECTOR", "NULL"}, name) && !strings.HasSuffix(name, "TEXT") && !strings.HasSuffix(name, "BLOB")
}

// derived returns the statement as a query on a derived UNION ALL.
func (u union) derived(call *exec.Call, header exec.Header) sqltext.Expr {
	start, _ := u.withEnd(0)
	tail := u.Tail(u.All()).From
	head, end := "SELECT * FROM (", ") AS _union"
	if u.node.Distinct {
		head = "SELECT DISTINCT * FROM ("
	}
	edits := []edit{{span(start, start), plain(head)}}
	numbered := !u.node.Distinct && len(u.node.OrderBy) == 0
	for i, b := range u.scope.Branches {
		block := u.BlockSpan(b.Node)
		if numbered {
			edits = append(edits, u.numberBranch(b, i))
		}
		before := block.From - 1
		for before > start && !u.Is(before, "UNION") {
			before--
		}
		if i > 0 && !u.Is(before+1, "ALL") {
			operator := span(before, before+1)
			if u.Is(before+1, "DISTINCT") {
				operator.To++
			}
			edits = append(edits, edit{operator, plain("UNION ALL")})
		}
	}
	if numbered {
		end += " ORDER BY " + branchColumn
		for i, c := range header {
			if u.node.Limit != nil && sorts(c.Type) { // so that pages neither repeat nor skip a row
				end += ", " + strconv.Itoa(i+1)
			}
		}
	}
	return u.edited(call, append(edits, edit{span(tail, tail), plain(end)})...)
}

func (u union) check() error {
	if !u.Clauses(u.Tail(u.All())).Lock.Empty() {
		return fault.Refuse("lock rows after a UNION across shards", "put each SELECT in parentheses, with its own locking clause")
	}
	return nil
}

func (u union) rewrite(ctx context.Context, call *exec.Call, header exec.Header) (sqltext.Expr, error) {
	if err := u.check(); err != nil {
		return sqltext.Expr{}, err
	}
	if u.streams(header) {
		return u.derived(call, header), nil
	}
	return u.substitution.rewrite(ctx, call, header)
}

func (u union) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	if err := u.check(); err != nil {
		return nil, err
	}
	header, err := u.header(ctx, call)
	if err != nil {
		return nil, err
	}
	if u.streams(header) {
		return call.Explain(ctx, u.derived(call, header))
	}
	return u.substitution.Steps(ctx, call)
}
