package value

import (
	"database/sql/driver"
	"encoding/json"
	"strconv"
)

// Integers returns the values of a column, in order. It is false unless they
// are all of an integer type, none NULL and none beyond an int64.
func (t *Table) Integers(column int) ([]driver.Value, bool) {
	var rows [][]string
	if c := t.Columns[column]; c.Class() != Integer || c.Type.Name == "year" || json.Unmarshal([]byte("["+string(t.document)+"]"), &rows) != nil {
		return nil, false
	}
	values := make([]driver.Value, len(rows))
	for i, row := range rows {
		n, err := strconv.ParseInt(row[column], 10, 64)
		if err != nil {
			return nil, false
		}
		values[i] = n
	}
	return values, true
}
