package integration

import (
	"context"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

// definitionLog keeps the DDL that GORM sends.
type definitionLog struct {
	logger.Interface
	statements []string
}

var isDefinition = regexp.MustCompile(`^(CREATE|ALTER|DROP)`)

func (l *definitionLog) Trace(_ context.Context, _ time.Time, statement func() (string, int64), _ error) {
	if sql, _ := statement(); isDefinition.MatchString(sql) {
		l.statements = append(l.statements, sql)
	}
}

func TestSecondAutoMigrateChangesNothing(t *testing.T) {
	type User struct {
		ID    uint
		Email string `gorm:"size:40;unique"`
	}
	type Item struct {
		ID      uint
		OrderID uint   `gorm:"uniqueIndex:one_line"`
		SKU     string `gorm:"size:10;uniqueIndex:one_line"`
		Qty     int    `gorm:"default:1;check:qty > 0"`
	}
	type Order struct {
		gorm.Model
		UserID uint
		User   User
		Items  []Item
		Note   string `gorm:"size:20;default:'none';comment:for people"`
	}
	type Far struct {
		gorm.Model
		Price float64 `gorm:"type:decimal(8,2);index"`
	}
	f, pair := schemaFixture(t)
	migrate := func(pool gorm.ConnPool) []string {
		log := &definitionLog{Interface: logger.Discard}
		db, err := gorm.Open(mysql.New(mysql.Config{Conn: pool}), &gorm.Config{Logger: log})
		require.NoError(t, err)
		require.NoError(t, db.AutoMigrate(&User{}, &Order{}, &Item{}))
		require.NoError(t, db.Table("far").AutoMigrate(&Far{}))
		return log.statements
	}
	assert.Len(t, migrate(pair.DB), len(migrate(pair.Oracle)))
	assert.Empty(t, migrate(pair.DB))
	for _, table := range []string{"users", "orders", "items", "far"} {
		assert.Len(t, sameText(t, f, pair, "SHOW CREATE TABLE "+table), 2)
	}
}
