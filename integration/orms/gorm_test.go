package orms

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

type gormOrder struct {
	ID     int64
	Amount int64 `gorm:"not null;index"`
}

func (gormOrder) TableName() string { return "orders" }

func TestGORM(t *testing.T) {
	s := newShards(t, "parseTime=true")
	dsn := s.dsn
	db, err := gorm.Open(mysql.New(mysql.Config{DriverName: "shardmysql", DSN: dsn}))
	require.NoError(t, err)
	pool, err := db.DB()
	require.NoError(t, err)
	defer pool.Close()
	db.Logger = logger.Discard

	for range 2 {
		require.NoError(t, db.AutoMigrate(&gormOrder{}))
	}
	insertAll(t, func(amounts []int64) (ids []int64) {
		var batch []gormOrder
		for _, amount := range amounts {
			batch = append(batch, gormOrder{Amount: amount})
		}
		require.NoError(t, db.Create(&batch).Error)
		for _, o := range batch {
			ids = append(ids, o.ID)
		}
		return ids
	})
	s.checkPage(t, func(ctx context.Context) (page []order) {
		require.NoError(t, db.WithContext(ctx).Model(&gormOrder{}).Order("amount DESC, id DESC").Limit(pageSize).Offset(pageOffset).Find(&page).Error)
		return page
	})
}
