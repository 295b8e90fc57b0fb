package orms

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/orms/ent"
	entorder "github.com/shardmysql/shardmysql/integration/orms/ent/order"
)

func openEnt(dsn string) (*ent.Client, error) {
	pool, err := sql.Open("shardmysql", dsn)
	if err != nil {
		return nil, err
	}
	return ent.NewClient(ent.Driver(entsql.OpenDB(dialect.MySQL, pool))), nil
}

func TestEnt(t *testing.T) {
	s := newShards(t, "parseTime=true")
	client, err := openEnt(s.dsn)
	require.NoError(t, err)
	defer client.Close()
	ctx := t.Context()

	require.NoError(t, client.Schema.Create(ctx))
	s.checkColumns(t, "id,amount")
	for source, tables := range [][]string{{"orders_0", "orders_2"}, {"orders_1", "orders_3"}} {
		for _, table := range tables {
			_, err := s.Source(t, source).ExecContext(ctx, "ALTER TABLE "+table+" DROP amount")
			require.NoError(t, err)
		}
	}
	require.NoError(t, client.Schema.Create(ctx), "it adds the column and its index again")
	s.checkColumns(t, "id,amount")
	var pending strings.Builder
	require.NoError(t, client.Schema.WriteTo(ctx, &pending))
	assert.NotContains(t, pending.String(), "TABLE")

	insertAll(t, func(amounts []int64) (ids []int64) {
		created, err := client.Order.MapCreateBulk(amounts, func(c *ent.OrderCreate, i int) { c.SetAmount(int(amounts[i])) }).Save(ctx)
		require.NoError(t, err)
		for _, o := range created {
			ids = append(ids, int64(o.ID))
		}
		return ids
	})
	s.checkPage(t, func(ctx context.Context) (page []order) {
		for _, o := range client.Order.Query().Order(ent.Desc(entorder.FieldAmount, entorder.FieldID)).Limit(pageSize).Offset(pageOffset).AllX(ctx) {
			page = append(page, order{int64(o.ID), int64(o.Amount)})
		}
		return page
	})

	tx, err := client.Tx(ctx)
	require.NoError(t, err)
	assert.Equal(t, orderCount+1, tx.Order.Create().SetAmount(-1).SaveX(ctx).ID)
	assert.Equal(t, -2, tx.Order.UpdateOneID(2).SetAmount(-2).SaveX(ctx).Amount)
	assert.Equal(t, 2, tx.Order.Update().Where(entorder.AmountLT(0)).AddAmount(-10).SaveX(ctx))
	tx.Order.DeleteOneID(3).ExecX(ctx)
	require.NoError(t, tx.Commit())
	assert.Equal(t, orderCount, client.Order.Query().CountX(ctx))
	assert.Equal(t, -12, client.Order.Query().Aggregate(ent.Min(entorder.FieldAmount)).IntX(ctx))
	_, err = client.Order.Get(ctx, 3)
	assert.True(t, ent.IsNotFound(err), err)
}
