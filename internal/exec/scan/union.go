package scan

import (
	"context"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/rewrite"
)

// unitable reports whether a UNION gives the query's values as they are. It stores
// each in a column of the type that the server infers, so it may round or cut an expression's.
func (b *orderBuilder) unitable() bool {
	plain := func(e sqlparser.Expr) bool {
		if literal, ok := e.(*sqlparser.Literal); ok {
			return literal.Type == sqlparser.IntVal
		}
		_, column := b.Scope.Top.Column(e)
		return column != nil && !strings.Contains(column.FullType, "zerofill")
	}
	for _, output := range b.outputs {
		if !plain(output.Expr) {
			return false
		}
	}
	return b.outputs != nil && exec.Unitable(b.Select, b.Scope) && !slices.ContainsFunc(b.terms, func(t term) bool { return t.item == nil })
}

// union lays requests out alike: the caller's columns, the count if any request has one, and the helpers.
func (s *Scan) union(ctx context.Context, requests []request) (*exec.Union, error) {
	shape, err := s.Call.Shape(ctx, s.Select, s.Scope, s.Places[requests[0].shard])
	if shape == nil {
		return nil, err
	}
	shown, helpers := len(shape.Header), s.Order.Width()
	counts := slices.ContainsFunc(requests, func(req request) bool { return req.counts })
	all := make([]int, shown+helpers, shown+helpers+1)
	if counts {
		all = append(all, 0)
	}
	for i := range all {
		all[i] = i
	}
	return &exec.Union{Shape: shape, Width: len(all), Branch: func(i int, tag string) (exec.Target, []int) {
		req := requests[i]
		if req.kind != fetchRows {
			target := s.target(req)
			target.SQL = "SELECT " + strings.Repeat("NULL, ", shown) + "(" + target.SQL + "\n), " + strings.Repeat("NULL, ", helpers) + tag
			return target, all[shown : shown+1]
		}
		edit, picks := s.edit(req), all
		columns := []sqltext.Expr{{}, sqltext.Expr(edit.Columns), sqltext.Plain(tag + " AS _kt")}
		if counts && !req.counts {
			columns[0], picks = sqltext.Plain("NULL AS _kn"), slices.Concat(all[:shown], all[shown+1:])
		}
		edit.Columns = rewrite.Expr(sqltext.Join(", ", columns...))
		return s.rewritten(req.shard, edit), picks
	}}, nil
}
