// Package oteltracer reports the driver's statements to OpenTelemetry as spans,
// and its Stats as metrics.
package oteltracer

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/sql/redact"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

const scope = "github.com/shardmysql/shardmysql/oteltracer"

// Options change what spans hold. Fields may be added.
type Options struct {
	// Values records arguments, the literals in SQL and the messages of errors.
	// They may hold personal data, so by default they are left out.
	Values bool
}

// New returns a tracer that makes one client span for each statement.
func New(provider trace.TracerProvider, options Options) shardmysql.Tracer {
	return &tracer{spans: provider.Tracer(scope), options: options}
}

type tracer struct {
	spans   trace.Tracer
	options Options
}

var clientSpan = []trace.SpanStartOption{
	trace.WithSpanKind(trace.SpanKindClient),
	trace.WithAttributes(attribute.String("db.system.name", "mysql")),
}

func (t *tracer) Start(ctx context.Context, _ shardmysql.TraceStart) context.Context {
	ctx, _ = t.spans.Start(ctx, "mysql", clientSpan...)
	return ctx
}

// End reads the statement's text only for a span that is sampled.
func (t *tracer) End(ctx context.Context, end shardmysql.TraceEnd) {
	span := trace.SpanFromContext(ctx)
	defer span.End()
	if !span.IsRecording() {
		return
	}
	if operation := operationOf(end.SQL); operation != "" {
		span.SetName(operation)
		span.SetAttributes(attribute.String("db.operation.name", operation))
	}
	sql := end.SQL
	if !t.options.Values {
		sql = redact.SQL(sql)
	} else if len(end.Args) > 0 {
		span.SetAttributes(attribute.StringSlice("shardmysql.args", redact.Args(end.Args)))
	}
	span.SetAttributes(
		attribute.String("db.query.text", strings.ToValidUTF8(sql, "?")),
		attribute.Int64("db.response.returned_rows", end.Cost.RowsReturned),
		attribute.String("shardmysql.technique", end.Cost.Technique),
		attribute.Int("shardmysql.rounds", end.Cost.Rounds),
		attribute.Int("shardmysql.statements", end.Cost.Statements),
		attribute.Int64("shardmysql.rows_moved", end.Cost.RowsMoved),
	)
	if end.Err != nil {
		description := redact.Error(end.Err)
		span.SetAttributes(attribute.String("error.type", description))
		if t.options.Values {
			description = strings.ToValidUTF8(end.Err.Error(), "?")
		}
		span.SetStatus(codes.Error, description)
	}
}

// operationOf returns a statement's first keyword, or "".
func operationOf(sql string) string {
	s := sqltext.Scan(sql, sqltext.Names{})
	first := 0
	for s.Is(first, "(") {
		first++
	}
	return strings.ToUpper(s.Name(first))
}
