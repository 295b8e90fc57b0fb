package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testlink"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestCheckFindsOneTableUnderTwoAddresses(t *testing.T) {
	server := testserver.Shared(t)
	database := server.Database(t)
	_, err := server.Connect(t, database).Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	require.NoError(t, err)
	alias := server.Config(database)
	alias.Addr = testlink.NewProxy(t, server.Addr).Addr
	sources := fmt.Sprintf("--dsn=source:a=%s source:b=%s commit=single ", server.DSN(database), alias.FormatDSN())

	assert.Contains(t, strings.Join(findings(t, sources+"t=mod(id)"), "\n"),
		"error settings b: cannot use a.t (of t) and b.t (of t), which are one physical table")
	assertFinds(t, findings(t, sources+"x=mod(id) x.shards=b.t"), "warning settings b: it is the database of a under another address")
}
