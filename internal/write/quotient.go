package write

import (
	"bytes"
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/inline"
	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// A DECIMAL quotient has more digits than a result shows: 1/3 is sent as
// 0.3333, but stored and multiplied as 0.333333333.
const (
	// quotientType holds all of them, and quotientWhole digits before the point.
	quotientType  = "DECIMAL(65,30)"
	quotientWhole = 35
	// quotientShift is how many decimals restoreQuotient gives back.
	quotientShift = 18
)

// selected is a column of a query whose values are written.
type selected struct {
	backend.Column
	// quotient says that its values have more digits than its scale.
	quotient bool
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
func mayBeQuotient(c backend.Column, divPrecision int) bool {
	return c.Type == "DECIMAL" && c.Scale >= int64(max(divPrecision, 1))
}

func refuseQuotient() error {
	return fault.Refuse("carry all digits of this quotient to a write across shards", "ROUND it to fewer decimals, or CAST it AS CHAR or DOUBLE")
}

// withDigits returns a query with one more column for each that may be a
// quotient, and the places of those in its select list. DISTINCT and UNION round
// on a server too.
func withDigits(ctx context.Context, call *run.Call, e sqltext.Expr, divPrecision int) (_ sqltext.Expr, places []int, err error) {
	text := sqltext.Scan(e.SQL, call.Names)
	if !divides(text, text.All()) {
		return e, nil, nil
	}
	in := sqltext.Binding{Args: e.Args}
	if err := text.Parse(); err != nil {
		return e, nil, err
	}
	q := text.Select()
	if q == nil || q.Node.Distinct {
		return e, nil, nil
	}
	// A server merges a derived table into the query, with all its digits.
	inherited := divides(text, q.From) || divides(text, sqltext.Span{To: q.Keyword})
	if !inherited && !divides(text, q.Columns) {
		return e, nil, nil
	}
	header, err := inline.Header(ctx, call, e)
	if err != nil || !slices.ContainsFunc(header, func(c backend.Column) bool { return mayBeQuotient(c, divPrecision) }) {
		return e, nil, err
	}
	if slices.ContainsFunc(q.Items, func(item sqltext.Span) bool { return q.Is(item.To-1, "*") }) {
		return e, nil, fault.Refuse("carry a quotient through * to a write across shards", "name the columns")
	}
	var sql sqltext.Builder
	sql.Text(q.Lead()).Add(q.Render(q.Head, in))
	for i, item := range q.Items {
		// ONLY_FULL_GROUP_BY allows no expression over a key that is itself one.
		aggregate, _ := sqltext.Aggregates(q.Node.GetColumns()[i])
		if (inherited || divides(text, item)) && mayBeQuotient(header[i], divPrecision) && (aggregate || q.Node.GroupBy == nil) {
			places = append(places, i)
			sql.Add(q.Render(item, in).Wrap(", CAST((", ") AS "+quotientType+") AS _digits"+strconv.Itoa(i)))
		}
	}
	return sql.Clause(" ", q.Render(sqltext.Span{From: q.Head.To, To: len(q.Tokens)}, in)).Expr(), places, nil
}

// queryDigits is query, with all digits of each quotient in its select list.
func queryDigits(ctx context.Context, call *run.Call, e sqltext.Expr, divPrecision int) ([]selected, [][]driver.Value, error) {
	e, places, err := withDigits(ctx, call, e, divPrecision)
	if err != nil {
		return nil, nil, err
	}
	header, rows, err := query(ctx, call, e)
	if err != nil {
		return nil, nil, err
	}
	width := len(header) - len(places)
	columns := make([]selected, width)
	for i := range columns {
		columns[i].Column = header[i]
	}
	for n, at := range places {
		columns[at].quotient = true
		for _, row := range rows {
			if shown, _ := row[at].([]byte); bytes.IndexByte(shown, '.') > quotientWhole {
				return nil, nil, refuseQuotient()
			}
			row[at] = row[width+n]
		}
	}
	for i := range rows {
		rows[i] = rows[i][:width]
	}
	return columns, rows, nil
}

// restoreQuotient returns a subquery that divides again, which gives a value of
// queryDigits its type and its hidden digits.
func restoreQuotient(c selected, value driver.Value, divPrecision int) (sqltext.Expr, error) {
	digits, ok := value.([]byte)
	if !ok {
		return sqltext.Expr{SQL: fmt.Sprintf("(SELECT CAST(NULL AS DECIMAL(65,%d)))", c.Scale)}, nil
	}
	if c.Scale > quotientShift || !numberText.Match(digits) || bytes.IndexByte(digits, '.') > quotientWhole-quotientShift {
		return sqltext.Expr{}, refuseQuotient()
	}
	return sqltext.Expr{SQL: fmt.Sprintf("(SELECT CAST(%s * 1%0*d AS DECIMAL(65,%d)) / 1%0[2]*[3]d)", digits, quotientShift, 0, c.Scale-int64(divPrecision))}, nil
}
