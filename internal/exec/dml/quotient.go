package dml

import (
	"bytes"
	"context"
	"slices"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// A DECIMAL quotient has more digits than a result shows: 1/3 is sent as
// 0.3333, but stored and multiplied as 0.333333333.
const (
	// quotientType holds all of them, and quotientWhole digits before the point.
	quotientType  = "DECIMAL(65,30)"
	quotientWhole = 35
)

// selected is a column of a query whose values are written.
type selected struct {
	value.Field
	// quotient says that its values have more digits than its scale.
	quotient bool
	// unsure holds the values of a quotient of which one server keeps the hidden
	// digits or not, by its plan: as they are shown, and with those digits.
	unsure [][2]decimal.Decimal
}

// storesAlike reports whether a column stores the same with the unsure digits as without.
func (c selected) storesAlike(to *schema.Column) bool {
	return !slices.ContainsFunc(c.unsure, func(v [2]decimal.Decimal) bool {
		return formOf(to) != numberForm || !v[0].Round(int32(to.Scale)).Equal(v[1].Round(int32(to.Scale)))
	})
}

func divides(s *sqltext.Statement, span sqltext.Span) bool {
	for i := span.From; i < span.To; i++ {
		if s.Is(i, "/") || s.Is(i, "AVG") && s.Is(i+1, "(") {
			return true
		}
	}
	return false
}

// mayBeQuotient reports whether a column has a type that a division gives.
func mayBeQuotient(c value.Field, divPrecision int) bool {
	return c.Type == "DECIMAL" && c.Scale >= int64(max(divPrecision, 1))
}

func refuseQuotient() error {
	return fault.Refuse("copy all digits of this quotient to a write across shards", "ROUND it to fewer decimals, or CAST it AS CHAR or DOUBLE")
}

// digits is a query with one more column for each that may be a quotient.
type digits struct {
	sqltext.Expr
	// places are those of the quotients in the select list, and grouped those of
	// them that stand in a group but outside an aggregate.
	places, grouped []int
	// distinct says that the columns may tell apart rows that the original calls equal.
	distinct bool
}

// withDigits adds no column to a UNION, which rounds on a server too.
func withDigits(ctx context.Context, call *exec.Call, e sqltext.Expr, divPrecision int) (digits, error) {
	d := digits{Expr: e}
	text := sqltext.Scan(e.SQL, call.Names)
	if !divides(text, text.All()) {
		return d, nil
	}
	in := sqltext.Binding{Args: e.Args}
	if err := text.Parse(); err != nil {
		return d, err
	}
	q := text.Select()
	if q == nil {
		return d, nil
	}
	// A server merges a derived table into the query, with all its digits.
	inherited := divides(text, q.From) || divides(text, sqltext.Span{To: q.Keyword})
	if !inherited && !divides(text, q.Columns) {
		return d, nil
	}
	header, err := call.Header(ctx, e)
	if err != nil || !slices.ContainsFunc(header, func(c value.Field) bool { return mayBeQuotient(c, divPrecision) }) {
		return d, err
	}
	if slices.ContainsFunc(q.Items, func(item sqltext.Span) bool { return q.Is(item.To-1, "*") }) {
		return d, fault.Refuse("copy a quotient through * to a write across shards", "name the columns")
	}
	var sql sqltext.Builder
	sql.Text(q.Lead()).Add(q.Render(q.Head, in))
	for i, item := range q.Items {
		if !inherited && !divides(text, item) || !mayBeQuotient(header[i], divPrecision) {
			continue
		}
		value := q.Render(item, in).Wrap("CAST((", ") AS "+quotientType+")")
		// ONLY_FULL_GROUP_BY allows no expression over a key that is itself one.
		if aggregate, window := sqltext.Aggregates(q.Node.GetColumns()[i]); q.Node.GroupBy != nil && !aggregate && !window {
			value, d.grouped = value.Wrap("MAX(", ")"), append(d.grouped, i)
		}
		d.places, d.distinct = append(d.places, i), q.Node.Distinct
		sql.Add(value.Wrap(", ", " AS _digits"+strconv.Itoa(i)))
	}
	d.Expr = sql.Clause(" ", q.Render(sqltext.Span{From: q.Head.To, To: len(q.Tokens)}, in)).Expr()
	return d, nil
}

// queryDigits is query, with all digits of each quotient in its select list.
func (f inputReader) queryDigits(ctx context.Context, e sqltext.Expr) ([]selected, queryResult, error) {
	d, err := withDigits(ctx, f.call, e, f.settings.DivPrecision)
	if err != nil {
		return nil, queryResult{}, err
	}
	found, err := f.query(ctx, d.Expr)
	if err != nil {
		return nil, queryResult{}, err
	}
	width := len(found.header) - len(d.places)
	columns := make([]selected, width)
	for i := range columns {
		columns[i].Field = found.header[i]
	}
	for n, at := range d.places {
		c := &columns[at]
		c.quotient = !d.distinct && !slices.Contains(d.grouped, at)
		for _, row := range found.rows {
			shown, _ := row[at].([]byte)
			whole, _ := row[width+n].([]byte)
			switch {
			case bytes.IndexByte(shown, '.') > quotientWhole:
				return nil, queryResult{}, refuseQuotient()
			case c.quotient:
				row[at] = row[width+n]
			case shown != nil && whole != nil:
				c.compare(shown, whole)
			}
		}
	}
	if d.distinct {
		found, err = f.query(ctx, e)
	}
	for i := range found.rows {
		found.rows[i] = found.rows[i][:width]
	}
	return columns, found, err
}

// compare notes a value whose hidden digits are not all zero.
func (c *selected) compare(shown, whole []byte) {
	a, _ := decimal.NewFromString(string(shown)) // both are a server's DECIMALs
	b, _ := decimal.NewFromString(string(whole))
	if !a.Equal(b) {
		c.unsure = append(c.unsure, [2]decimal.Decimal{a, b})
	}
}
