package plan

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
)

// renamed is the rows of a rewritten statement under the original's header.
type renamed struct {
	exec.Header
	rows exec.Rows
	// picks gives the place in row of each column.
	picks []int
	row   []driver.Value
}

// under returns rows with header in place of their own, less the columns that
// only served to sort them. On an error it closes them.
func under(header exec.Header, rows exec.Rows) (exec.Rows, error) {
	columns := rows.Columns()
	r := &renamed{Header: header, rows: rows, row: make([]driver.Value, len(columns))}
	for i, c := range columns {
		name := c.Name[strings.LastIndexByte(c.Name, '.')+1:]
		if len(columns) == len(header) || name != branchColumn && !strings.HasPrefix(name, rankPrefix) {
			r.picks = append(r.picks, i)
		}
	}
	for i, want := range header {
		if len(r.picks) != len(header) || !sameValues(want, columns[r.picks[i]]) {
			_ = rows.Close() // the refusal is the cause
			return nil, fault.Refuse("give "+want.Name+" its type, "+want.Type+", in a query that runs in several steps", "CAST it to the type that you want")
		}
	}
	return r, nil
}

// sameValues reports whether a value of got looks as it would in a column like want.
func sameValues(want, got backend.Column) bool {
	return got.Type == "NULL" || form(want) == form(got) && (form(want) == "bytes" || form(want) == "integer" || min(want.Scale, 31) == min(got.Scale, 31))
}

// form names the way in which go-sql-driver gives the values of a column.
func form(c backend.Column) string {
	switch name := c.Type; {
	case name == "UNSIGNED BIGINT":
		return name
	case strings.HasSuffix(name, "INT"), name == "YEAR":
		return "integer"
	case name == "TIMESTAMP":
		return "DATETIME"
	case slices.Contains([]string{"BOOLEAN", "BIT", "DECIMAL", "FLOAT", "DOUBLE", "DATE", "DATETIME", "TIME"}, name):
		return name
	}
	return "bytes"
}

func (r *renamed) Next(dest []driver.Value) error {
	if err := r.rows.Next(r.row); err != nil {
		return err
	}
	for i, pick := range r.picks {
		dest[i] = r.row[pick]
	}
	return nil
}

func (r *renamed) Close() error { return r.rows.Close() }
