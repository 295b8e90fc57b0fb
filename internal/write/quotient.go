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

// withDigits returns a query with one more column for each that divides, and
// the places of those in its select list. DISTINCT and UNION round on a server too.
func withDigits(call *run.Call, e sqltext.Expr) (_ sqltext.Expr, places []int, items int) {
	text := sqltext.Scan(e.SQL, call.Names)
	if !divides(text, text.All()) || text.Parse() != nil {
		return e, nil, 0
	}
	q := text.Select()
	if q == nil || q.Node.Distinct {
		return e, nil, 0
	}
	in := sqltext.Binding{Args: e.Args}
	var sql sqltext.Builder
	sql.Text(q.Lead()).Add(q.Render(q.Head, in))
	for i, item := range q.Items {
		// ONLY_FULL_GROUP_BY allows no expression over a key that is itself one.
		if aggregate, _ := sqltext.Aggregates(q.Node.GetColumns()[i]); divides(text, item) && (aggregate || q.Node.GroupBy == nil) {
			places = append(places, i)
			sql.Add(q.Render(item, in).Wrap(", CAST((", ") AS "+quotientType+") AS _digits"+strconv.Itoa(i)))
		}
	}
	if len(places) == 0 {
		return e, nil, 0
	}
	return sql.Clause(" ", q.Render(sqltext.Span{From: q.Head.To, To: len(q.Tokens)}, in)).Expr(), places, len(q.Items)
}

// queryDigits is query, with all digits of each quotient in its select list.
func queryDigits(ctx context.Context, call *run.Call, e sqltext.Expr, divPrecision int) ([]selected, [][]driver.Value, error) {
	e, places, items := withDigits(call, e)
	header, rows, err := query(ctx, call, e)
	if err != nil {
		return nil, nil, err
	}
	width := len(header) - len(places)
	columns := make([]selected, width)
	for i := range columns {
		columns[i].Column = header[i]
	}
	if len(places) > 0 && width != items && slices.ContainsFunc(header[:width], func(c backend.Column) bool { return mayBeQuotient(c, divPrecision) }) {
		return nil, nil, fault.Refuse("carry a quotient beside * to a write across shards", "name the columns")
	}
	for n, at := range places {
		if width != items || !mayBeQuotient(header[at], divPrecision) {
			continue
		}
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
