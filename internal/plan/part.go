package plan

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/materialize"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// substitution runs inner blocks first, and puts their rows in their place.
type substitution struct {
	statement
	blocks []*scope.Block
}

// part is an inner block as a statement of its own.
type part struct {
	// uses has the block once for each place where the statement reads it.
	uses  []*scope.Block
	span  sqltext.Span
	query sqltext.Expr
	// outside are the edits that go with replacing it.
	outside []edit
	// quotient says that the query has one more column, with all digits of its value.
	quotient bool
}

func (s substitution) parts(ctx context.Context, call *exec.Call) ([]part, error) {
	var parts []part
	for i, b := range s.blocks {
		same := func(other *scope.Block) bool { return other.Node == b.Node }
		if slices.ContainsFunc(s.blocks[:i], same) {
			continue
		}
		p := part{span: s.BlockSpan(b.Node)}
		for _, use := range s.scope.Blocks {
			if same(use) {
				p.uses = append(p.uses, use)
			}
		}
		with, err := s.with(call, p.span)
		if err != nil {
			return nil, err
		}
		edits := s.lessen(b, p.span)
		if len(p.uses) == 1 {
			if edits, p.outside, err = s.lendLimit(ctx, call, b, edits); err != nil {
				return nil, err
			}
		}
		if digits, ok := s.quotient(call, b); ok {
			edits, p.quotient = append([]edit{digits}, edits...), true
		}
		p.query = sqltext.Join(" ", with, spliced(call, s.Statement, p.span, edits...))
		parts = append(parts, p)
	}
	// A WITH query can be needed both by itself and within another part.
	slices.SortFunc(parts, func(a, b part) int { return a.span.From - b.span.From })
	for i := 1; i < len(parts); i++ {
		if parts[i].span.From < parts[i-1].span.To {
			parts, i = slices.Delete(parts, i, i+1), i-1
		}
	}
	return parts, nil
}

// held counts the bytes that a statement's parts take together.
type held struct {
	call  *exec.Call
	bytes int64
	// marked is for value.CheckNesting.
	marked string
}

// checked returns a statement that reads the held rows, unless it would misread them.
func (h *held) checked(statement sqltext.Expr) (sqltext.Expr, error) {
	return statement, value.CheckNesting(h.marked, statement.SQL)
}

// read runs one query block, and holds its rows.
func (h *held) read(ctx context.Context, query sqltext.Expr) (*value.Table, error) {
	table, err := materialize.Select(ctx, h.call, query)
	if err != nil {
		return nil, err
	}
	if h.bytes += int64(table.Size()); h.bytes > h.call.Options.MemoryLimit {
		return nil, &fault.MemoryError{Work: "holding the results of the query's parts", Limit: h.call.Options.MemoryLimit}
	}
	h.marked = cmp.Or(h.marked, table.Marked)
	for _, c := range table.Columns {
		if c.Class() == value.Bit {
			return nil, fault.Refuse("carry the BIT value "+c.Name+" from one part of a query to another across shards", "select "+c.Name+" + 0")
		}
	}
	table.MendNames()
	return table, nil
}

func (s substitution) rewrite(ctx context.Context, call *exec.Call, _ exec.Header) (sqltext.Expr, error) {
	h := &held{call: call}
	edits, err := s.edits(ctx, h)
	if err != nil {
		return sqltext.Expr{}, err
	}
	return h.checked(s.edited(call, edits...))
}

func (s substitution) edits(ctx context.Context, h *held) ([]edit, error) {
	parts, err := s.parts(ctx, h.call)
	if err != nil {
		return nil, err
	}
	var edits []edit
	var hints joinHints
	for _, p := range parts {
		use := p.uses[0].Use
		if use.Kind == scope.AsTest && !use.United {
			answer, err := exists(ctx, h.call, p.query)
			if err != nil {
				return nil, err
			}
			edits = append(edits, edit{p.span, answer})
			continue
		}
		table, err := h.read(ctx, p.query)
		if err != nil {
			return nil, err
		}
		if values, ok := s.asValues(p, table); ok {
			edits = append(edits, edit{p.span, list(values)})
			continue
		}
		if err := s.checkDigits(p, table); err != nil {
			return nil, err
		}
		if err := checkSigns(use, table); err != nil {
			return nil, err
		}
		if err := s.checkPadding(p.uses[0], table); err != nil {
			return nil, err
		}
		if err := s.checkInstants(ctx, h.call, p.uses[0], table); err != nil {
			return nil, err
		}
		if err := s.checkDocuments(p.uses[0], table); err != nil {
			return nil, err
		}
		if err := s.keepWidths(p.uses[0], table); err != nil {
			return nil, err
		}
		rows, ordering, err := s.sortable(h.call, table, p.uses)
		if err != nil {
			return nil, err
		}
		columns, err := s.selectList(h.call, p, table)
		if err != nil {
			return nil, err
		}
		block := sqltext.Join(" FROM ", columns, rows).Wrap("SELECT ", " AS _part")
		edits = slices.Concat(edits, p.outside, ordering, []edit{{p.span, block}})
		if b := p.uses[0]; len(p.uses) == 1 && !use.United && use.Item != nil && b.Parent == s.scope.Top {
			hints.add(s.scope.Top, use.Item, table, len(b.Node.OrderBy) > 0)
		}
	}
	return append(edits, hints.edits(s.statement)...), nil
}

// checkSigns refuses what a server would get wrong in a held table. For ANY and
// ALL it finds the extreme of a nullable column as if that were signed.
func checkSigns(use scope.Use, table *value.Table) error {
	if c := use.Comparison; c == nil || c.Modifier == sqlparser.Missing || c.Operator == sqlparser.EqualOp || c.Operator == sqlparser.NotEqualOp || !table.BeyondInt64() {
		return nil
	}
	return fault.Refuse("compare with ANY or ALL of integers beyond 2^63 across shards", "CAST them AS DECIMAL(20) in the subquery")
}

func (s substitution) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	steps, edits, err := s.explainParts(ctx, call)
	return append(steps, then(s.edited(call, edits...))), err
}

func (s substitution) explainParts(ctx context.Context, call *exec.Call) (steps []exec.Step, edits []edit, err error) {
	parts, err := s.parts(ctx, call)
	if err != nil {
		return nil, nil, err
	}
	for i, p := range parts {
		name := fmt.Sprintf("<part %d>", i+1)
		inner, err := explainHeld(ctx, call, p.query, name)
		if err != nil {
			return nil, nil, err
		}
		steps, edits = append(steps, inner...), append(append(edits, p.outside...), edit{p.span, plain(name)})
	}
	return steps, edits, nil
}

// explainHeld returns the steps of a query whose rows are kept under a name.
func explainHeld(ctx context.Context, call *exec.Call, query sqltext.Expr, name string) ([]exec.Step, error) {
	steps, err := call.Explain(ctx, query)
	return append(steps, exec.LocalStep("hold", exec.FanOut, "keep the rows as "+name)), err
}

// exists returns a block that has a row just when query has one.
func exists(ctx context.Context, call *exec.Call, query sqltext.Expr) (sqltext.Expr, error) {
	found := false
	err := each(ctx, call, query, func([]driver.Value) error {
		found = true
		return nil
	})
	return plain("SELECT 1 FROM DUAL WHERE " + strconv.FormatBool(found)), err
}

// lessen returns edits after which a subquery has fewer rows, and means the same.
func (s substitution) lessen(b *scope.Block, block sqltext.Span) []edit {
	c := s.Clauses(block)
	if b.Use.United || !c.Limit.Empty() || !c.Lock.Empty() || s.DropsClauses() {
		return nil
	}
	end := span(block.To, block.To)
	switch b.Use.Kind {
	case scope.AsTest:
		return []edit{{end, plain("LIMIT 1")}}
	case scope.AsValue:
		return []edit{{end, plain("LIMIT 2")}} // enough for the server to find too many
	case scope.AsSet:
		// Of other types, values that DISTINCT calls equal can compare apart.
		item, ok := b.Node.GetColumns()[0].(*sqlparser.AliasedExpr)
		if ok && b.Node.GetColumnCount() == 1 && scope.KeepsRows(b.Node) && c.OrderBy.Empty() && !s.Is(block.From+1, "ALL") {
			if _, column := b.Column(item.Expr); column.Integer() {
				return []edit{{span(block.From+1, block.From+1), plain("DISTINCT")}}
			}
		}
	case scope.AsTable:
	}
	return nil
}

// lendLimit moves the LIMIT of SELECT ... FROM (b) AS t LIMIT into b, where it
// makes a page.
func (s substitution) lendLimit(ctx context.Context, call *exec.Call, b *scope.Block, edits []edit) (inside, outside []edit, err error) {
	top, block := s.scope.Top, s.BlockSpan(b.Node)
	if top == nil || b.Parent != top || b.Use.Item == nil || b.Use.United || len(top.Items) > 1 || s.DropsClauses() {
		return edits, nil, nil
	}
	q, c := s.Select(), s.Clauses(block)
	if q.Limit.Empty() || !q.Where.Empty() || !q.OrderBy.Empty() || !scope.KeepsRows(q.Node) || b.Node.Limit != nil || !c.Lock.Empty() {
		return edits, nil, nil
	}
	offset, count, err := call.Limit(ctx, q.Node.Limit)
	limit := list([]driver.Value{offset, count}).Wrap("LIMIT ", "")
	return []edit{{span(block.To, block.To), limit}}, []edit{{Span: span(q.Limit.From-1, q.Limit.To)}}, err
}
