package orms

import (
	"context"
	"database/sql"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/migrate"
)

type bunOrder struct {
	bun.BaseModel `bun:"table:orders,alias:o"`
	ID            int64 `bun:",pk,autoincrement"`
	Amount        int64 `bun:",notnull"`
}

func openBun(dsn string) (*bun.DB, error) {
	pool, err := sql.Open("shardmysql", dsn)
	if err != nil {
		return nil, err
	}
	return bun.NewDB(pool, mysqldialect.New()), nil
}

func migrateBun(t *testing.T, db *bun.DB) {
	migrations := migrate.NewMigrations()
	migrations.Add(migrate.Migration{Name: "1", Up: func(ctx context.Context, _ *migrate.Migrator, _ *migrate.Migration) error {
		_, err := db.NewCreateTable().Model((*bunOrder)(nil)).Exec(ctx)
		if err == nil {
			_, err = db.NewCreateIndex().Model((*bunOrder)(nil)).Index("by_amount").Column("amount").Exec(ctx)
		}
		return err
	}})
	migrator := migrate.NewMigrator(db, migrations)
	require.NoError(t, migrator.Init(t.Context()))
	require.NoError(t, migrator.Lock(t.Context()))
	for _, pending := range []int{1, 0} {
		group, err := migrator.Migrate(t.Context())
		require.NoError(t, err)
		require.Len(t, group.Migrations, pending)
	}
	require.NoError(t, migrator.Unlock(t.Context()))
}

func TestBun(t *testing.T) {
	s := newShards(t, "")
	db, err := openBun(s.dsn)
	require.NoError(t, err)
	defer db.Close()
	ctx := t.Context()

	migrateBun(t, db)
	insertAll(t, func(amounts []int64) (ids []int64) {
		var batch []bunOrder
		for _, amount := range amounts {
			batch = append(batch, bunOrder{Amount: amount})
		}
		_, err := db.NewInsert().Model(&batch).Exec(ctx)
		require.NoError(t, err)
		for _, o := range batch {
			ids = append(ids, o.ID)
		}
		return ids
	})
	pageQuery := func(page *[]bunOrder) *bun.SelectQuery {
		return db.NewSelect().Model(page).Order("amount DESC", "id DESC").Limit(pageSize).Offset(pageOffset)
	}
	var found []bunOrder
	s.checkPage(t, func(ctx context.Context) (page []order) {
		require.NoError(t, pageQuery(&found).Scan(ctx))
		for _, o := range found {
			page = append(page, order{o.ID, o.Amount})
		}
		return page
	})
	var again []bunOrder
	total, err := pageQuery(&again).ScanAndCount(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, orderCount, total)
	assert.Equal(t, found, again)

	changed := []bunOrder{{ID: 1, Amount: -1}, {ID: 2, Amount: -2}, {ID: 3, Amount: -3}}
	require.NoError(t, db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		_, err := tx.NewUpdate().Model(&changed[0]).WherePK().Exec(ctx)
		require.NoError(t, err)
		upserted := slices.Clone(changed) // bun overwrites the ids with LastInsertId + i
		_, err = tx.NewInsert().Model(&upserted).On("DUPLICATE KEY UPDATE").Exec(ctx)
		require.NoError(t, err)
		_, err = tx.NewDelete().Model(&changed[2]).WherePK().Exec(ctx)
		return err
	}))
	require.NoError(t, db.NewSelect().Model(&found).Where("id IN (?)", bun.List([]int{1, 2, 3})).Order("id").Scan(ctx))
	assert.Equal(t, changed[:2], found)
	exists, err := db.NewSelect().Model((*bunOrder)(nil)).Where("amount = -2").Exists(ctx)
	require.NoError(t, err)
	assert.True(t, exists)
}
