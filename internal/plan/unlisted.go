package plan

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// unlisted brings the rows of tables that only the first source has to the
// other sources. Inner queries on them run first; a table that is joined is
// read with the columns that the statement names, and the conditions on it alone.
type unlisted struct{ statement }

// visit is a table of the first source in a block.
type visit struct {
	block *scope.Block
	item  *scope.Item
	span  sqltext.Span
	query sqltext.Expr
}

func (u unlisted) visits(ctx context.Context, call *exec.Call) ([]visit, error) {
	var visits []visit
	for _, b := range u.scope.Blocks {
		for i, item := range b.Items {
			if !item.Unlisted {
				continue
			}
			clauses := u.Clauses(u.BlockSpan(b.Node))
			tables := u.tables(clauses.From)
			if len(tables) != len(b.Items) || !clauses.Lock.Empty() {
				return nil, fault.Refuse("lock or join "+item.Name+" in this way across shards, since only the first source has it", "make it a broadcast table")
			}
			if slices.ContainsFunc(visits, func(v visit) bool { return v.span == tables[i] }) {
				continue
			}
			table := u.Render(tables[i], call.Logical())
			columns, err := u.namedColumns(ctx, call, b, item, table)
			if err != nil {
				return nil, err
			}
			var query sqltext.Builder
			if query.Text("SELECT ", columns, " FROM ").Add(table); !item.Optional {
				query.Clause(" WHERE ", u.conditionsOn(call, b, item))
			}
			visits = append(visits, visit{b, item, tables[i], query.Expr()})
		}
	}
	return visits, nil
}

func (u unlisted) rewrite(ctx context.Context, call *exec.Call, header exec.Header) (sqltext.Expr, error) {
	if parts := u.scope.UnlistedParts(); len(parts) > 0 {
		return substitution{u.statement, parts}.rewrite(ctx, call, header)
	}
	visits, err := u.visits(ctx, call)
	if err != nil {
		return sqltext.Expr{}, err
	}
	h := &held{call: call}
	var edits []edit
	for _, v := range visits {
		table, err := h.read(ctx, v.query)
		if err != nil {
			return sqltext.Expr{}, err
		}
		use := &scope.Block{Parent: v.block, Use: scope.Use{Kind: scope.AsTable, Item: v.item}}
		if err := u.checkDocuments(use, table); err != nil {
			return sqltext.Expr{}, err
		}
		rows, ordering, err := u.sortable(call, table, []*scope.Block{use})
		if err != nil {
			return sqltext.Expr{}, err
		}
		edits = append(append(edits, ordering...), edit{v.span, rows.Wrap("", " AS "+sqltext.Quote(v.item.Name))})
	}
	return h.checked(u.edited(call, edits...))
}

func (u unlisted) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	if parts := u.scope.UnlistedParts(); len(parts) > 0 {
		return substitution{u.statement, parts}.Steps(ctx, call)
	}
	visits, err := u.visits(ctx, call)
	if err != nil {
		return nil, err
	}
	var steps []exec.Step
	var edits []edit
	for _, v := range visits {
		name := "<" + v.item.Name + ">"
		inner, err := explainHeld(ctx, call, v.query, name)
		if err != nil {
			return nil, err
		}
		steps, edits = append(steps, inner...), append(edits, edit{v.span, plain(name + " AS " + v.item.Name)})
	}
	return append(steps, then(u.edited(call, edits...))), nil
}
