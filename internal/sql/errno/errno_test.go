package errno_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

func TestErrorsLookLikeAServers(t *testing.T) {
	err := errno.New(errno.NoSuchTable, "Table '%s' doesn't exist", "shop.t")
	require.EqualError(t, err, "Error 1146 (42S02): Table 'shop.t' doesn't exist")
	require.EqualError(t, errno.New(errno.LockWaitTimeout, "Late"), "Error 1205 (HY000): Late")

	require.True(t, errno.Is(fmt.Errorf("wrapped: %w", err), errno.BadDB, errno.NoSuchTable))
	require.False(t, errno.Is(err, errno.BadDB))
	require.Zero(t, errno.Of(io.EOF))
	require.Zero(t, errno.Of(nil))
}
