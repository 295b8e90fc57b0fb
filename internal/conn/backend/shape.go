package backend

import (
	"context"

	"github.com/cespare/xxhash/v2"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Shape is a statement without its values. Nothing tells beforehand whether a
// statement will be slow, but those that pile up are nearly always of one shape.
// So the budgets keep room for other shapes, and the queue serves shapes in turn.
type Shape struct {
	hash uint64 // zero for work that is no caller's statement
	// reads says that it is a query that locks no rows.
	reads bool
}

// ShapeOf returns a statement's shape.
func ShapeOf(s *sqltext.Statement) Shape {
	var words xxhash.Digest
	words.Reset()
	reads := s.Is(0, "SELECT", "WITH", "TABLE", "(")
	for i, token := range s.Tokens {
		text := s.SQL[token.Start:token.End]
		literal := token.Kind == sqltext.String || token.Kind == sqltext.Param || '0' <= text[0] && text[0] <= '9'
		// These differ with the values too, or with the length of a list.
		if !literal && !s.Is(i, ",", "(", ")", ".", "-", "NULL", "TRUE", "FALSE") {
			_, _ = words.WriteString(text) // It cannot fail.
			reads = reads && !s.Is(i, "UPDATE", "DELETE", "SHARE")
		}
	}
	return Shape{hash: words.Sum64() | 1, reads: reads}
}

type shapeKey struct{}

// WithShape returns a context under which connections are borrowed for a statement of the shape.
func WithShape(ctx context.Context, shape *Shape) context.Context {
	return context.WithValue(ctx, shapeKey{}, shape)
}

func shapeIn(ctx context.Context) Shape {
	if shape, ok := ctx.Value(shapeKey{}).(*Shape); ok {
		return *shape
	}
	return Shape{}
}
