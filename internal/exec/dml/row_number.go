package dml

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/go-sql-driver/mysql"
)

var atRow = regexp.MustCompile(` at row (\d+)$`)

// renumbered gives a shard's error the row number of the caller's statement, or
// none if number returns 0. Number may be nil.
func renumbered(err error, number func(int) int) error {
	server, ok := err.(*mysql.MySQLError) //nolint:errorlint // the backend never wraps one, and callers need it bare
	if !ok || number == nil {
		return err
	}
	match := atRow.FindStringSubmatch(server.Message)
	if match == nil {
		return err
	}
	changed := *server
	changed.Message = server.Message[:len(server.Message)-len(match[0])]
	row, _ := strconv.Atoi(match[1]) // digits
	if row = number(row); row > 0 {
		changed.Message += " at row " + strconv.Itoa(row)
	}
	return &changed
}

// unnumbered is for a change of several shards. One server would count the rows
// that it has examined, which no shard knows.
func unnumbered(int) int { return 0 }

// numbering is for a statement that inserts these of the batch's rows.
func (b *batch) numbering(rows []*row) func(int) int {
	return func(n int) int {
		if n < 1 || n > len(rows) {
			return 0
		}
		return slices.Index(b.all(), rows[n-1]) + 1
	}
}
