package orms

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/orms/sqlc"
)

func openSqlc(dsn string) (*sql.DB, *sqlc.Queries, error) {
	pool, err := sql.Open("shardmysql", dsn)
	queries := sqlc.New(pool) // your generated package
	return pool, queries, err
}

func TestSqlc(t *testing.T) {
	s := newShards(t, "parseTime=true")
	pool, queries, err := openSqlc(s.dsn)
	require.NoError(t, err)
	defer pool.Close()
	ctx := t.Context()
	_, err = pool.ExecContext(ctx, createOrders)
	require.NoError(t, err)

	prepared, err := sqlc.Prepare(ctx, pool)
	require.NoError(t, err)
	tx, err := pool.BeginTx(ctx, nil)
	require.NoError(t, err)
	create := func(q *sqlc.Queries, want int64) {
		id, err := q.CreateOrder(ctx, amountOf(want))
		require.NoError(t, err)
		require.Equal(t, want, id)
	}
	create(queries, 1)
	create(prepared, 2)
	for id := int64(3); id <= 8; id++ {
		create(prepared.WithTx(tx), id)
	}
	require.NoError(t, tx.Commit())
	fill(t, pool, 9)

	s.checkPage(t, func(ctx context.Context) (page []order) {
		found, err := queries.ListOrders(ctx, sqlc.ListOrdersParams{Limit: pageSize, Offset: pageOffset})
		require.NoError(t, err)
		for _, o := range found {
			page = append(page, order(o))
		}
		return page
	})
}
