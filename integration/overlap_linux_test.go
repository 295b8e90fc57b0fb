package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestServersThatLookAlikeAreTwoShards(t *testing.T) {
	t.Parallel()
	dsn := "members=mod(id)"
	for id, server := range testserver.Lookalikes(t, 2) {
		c := club{T: t, server: server}
		c.exec("CREATE DATABASE shop")
		c.exec("CREATE TABLE shop.members (id INT PRIMARY KEY)")
		c.exec(fmt.Sprintf("INSERT INTO shop.members VALUES (%d)", id))
		dsn += " source=" + server.DSN("shop")
	}
	var count int
	require.NoError(t, openDSN(t, dsn).QueryRow("SELECT COUNT(*) FROM members").Scan(&count))
	assert.Equal(t, 2, count)
}
