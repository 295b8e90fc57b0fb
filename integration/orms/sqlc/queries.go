// Package sqlc is written in the form of sqlc's output for MySQL, with
// emit_prepared_queries: each statement starts with a comment and ends with a
// line break, and is prepared before its table need have rows.
package sqlc

import (
	"context"
	"database/sql"
)

// DBTX is a pool or a transaction.
type DBTX interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// Queries runs the statements.
type Queries struct {
	db              DBTX
	tx              *sql.Tx
	createOrderStmt *sql.Stmt
}

// New returns queries that are not prepared.
func New(db DBTX) *Queries { return &Queries{db: db} }

// Prepare returns prepared queries.
func Prepare(ctx context.Context, db DBTX) (*Queries, error) {
	stmt, err := db.PrepareContext(ctx, createOrder)
	return &Queries{db: db, createOrderStmt: stmt}, err
}

// WithTx returns the queries in a transaction.
func (q *Queries) WithTx(tx *sql.Tx) *Queries {
	return &Queries{db: tx, tx: tx, createOrderStmt: q.createOrderStmt}
}

func (q *Queries) exec(ctx context.Context, stmt *sql.Stmt, query string, args ...any) (sql.Result, error) {
	switch {
	case stmt != nil && q.tx != nil:
		return q.tx.StmtContext(ctx, stmt).ExecContext(ctx, args...)
	case stmt != nil:
		return stmt.ExecContext(ctx, args...)
	}
	return q.db.ExecContext(ctx, query, args...)
}

// Order is a row of orders.
type Order struct{ ID, Amount int64 }

const createOrder = `-- name: CreateOrder :execlastid
INSERT INTO orders (
  amount
) VALUES (
  ?
)
`

// CreateOrder inserts an order, and returns its id.
func (q *Queries) CreateOrder(ctx context.Context, amount int64) (int64, error) {
	result, err := q.exec(ctx, q.createOrderStmt, createOrder, amount)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

const listOrders = `-- name: ListOrders :many
SELECT id, amount FROM orders
WHERE (? IS NULL OR amount >= ?)
ORDER BY amount DESC, id DESC
LIMIT ? OFFSET ?
`

// ListOrdersParams are the arguments of ListOrders.
type ListOrdersParams struct {
	Least         sql.NullInt64
	Limit, Offset int32
}

// ListOrders returns one page.
func (q *Queries) ListOrders(ctx context.Context, arg ListOrdersParams) ([]Order, error) {
	rows, err := q.db.QueryContext(ctx, listOrders, arg.Least, arg.Least, arg.Limit, arg.Offset)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var items []Order
	for rows.Next() {
		var i Order
		if err := rows.Scan(&i.ID, &i.Amount); err != nil {
			return nil, err
		}
		items = append(items, i)
	}
	if err := rows.Close(); err != nil {
		return nil, err
	}
	return items, rows.Err()
}
