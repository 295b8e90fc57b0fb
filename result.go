package shardmysql

import "github.com/go-sql-driver/mysql"

// result is the outcome of a write that took several statements.
type result struct{ affected, insertID int64 }

var _ mysql.Result = result{}

func (r result) LastInsertId() (int64, error) { return r.insertID, nil }

func (r result) RowsAffected() (int64, error) { return r.affected, nil }

func (r result) AllLastInsertIds() []int64 { return []int64{r.insertID} } //nolint:revive // mysql.Result's name

func (r result) AllRowsAffected() []int64 { return []int64{r.affected} }
