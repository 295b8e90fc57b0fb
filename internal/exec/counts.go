package exec

import (
	"slices"

	"github.com/go-sql-driver/mysql"
)

// Counts holds the row count and the id of each statement of a call, as
// go-sql-driver reports them. It has at least one statement.
type Counts struct{ Affected, InsertIDs []int64 }

// Counts returns the result as database/sql hands it to the caller.
func (r Result) Counts() mysql.Result {
	if server, ok := r.Server.(mysql.Result); ok {
		return server
	}
	return Counts{Affected: []int64{r.Affected}, InsertIDs: []int64{r.InsertID}}
}

func (c Counts) LastInsertId() (int64, error) { return c.InsertIDs[len(c.InsertIDs)-1], nil }

func (c Counts) RowsAffected() (int64, error) { return c.Affected[len(c.Affected)-1], nil }

func (c Counts) AllLastInsertIds() []int64 { return slices.Clone(c.InsertIDs) } //nolint:revive // mysql.Result's name

func (c Counts) AllRowsAffected() []int64 { return slices.Clone(c.Affected) }
