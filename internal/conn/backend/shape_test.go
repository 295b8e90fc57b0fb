package backend

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

func TestShapeLeavesOutValues(t *testing.T) {
	shape := func(sql string) Shape { return ShapeOf(sqltext.Scan(sql, sqltext.Names{})) }
	write := shape("UPDATE t SET a = ? WHERE id IN (?)")
	assert.Equal(t, write, shape("UPDATE t SET a = 'x' WHERE id IN (-1, 2.5, 0x1F, NULL) /* trace 7 */"))
	assert.NotEqual(t, write, shape("UPDATE t SET b = ? WHERE id IN (?)"))
	assert.NotEqual(t, shape("SELECT a FROM t WHERE a < 1"), shape("SELECT a FROM t WHERE a > 1"))

	assert.False(t, write.reads)
	assert.False(t, shape("SELECT a FROM t FOR UPDATE").reads)
	assert.True(t, shape("(SELECT 'UPDATE' FROM t)").reads)
}
