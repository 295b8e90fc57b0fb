package orms

import (
	"context"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSqlx(t *testing.T) {
	s := newShards(t, "parseTime=true")
	dsn := s.dsn
	sqlx.BindDriver("shardmysql", sqlx.QUESTION)
	db, err := sqlx.Connect("shardmysql", dsn)
	require.NoError(t, err)
	defer db.Close()

	db.MustExec(createOrders)
	insertAll(t, func(amounts []int64) (ids []int64) {
		var batch []order
		for _, amount := range amounts {
			batch = append(batch, order{Amount: amount})
		}
		result, err := db.NamedExec("INSERT INTO orders (amount) VALUES (:amount)", batch)
		require.NoError(t, err)
		first, err := result.LastInsertId()
		require.NoError(t, err)
		for i := range amounts {
			ids = append(ids, first+int64(i))
		}
		return ids
	})
	s.checkPage(t, func(ctx context.Context) (page []order) {
		require.NoError(t, db.SelectContext(ctx, &page, "SELECT * FROM orders ORDER BY amount DESC, id DESC LIMIT ? OFFSET ?", pageSize, pageOffset))
		return page
	})

	query, args, err := sqlx.In("SELECT * FROM orders WHERE id IN (?) ORDER BY id", []int{6, 1})
	require.NoError(t, err)
	var some []order
	require.NoError(t, db.Select(&some, db.Rebind(query), args...))
	assert.Equal(t, []order{{1, amountOf(1)}, {6, amountOf(6)}}, some)
}
