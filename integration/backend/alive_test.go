package backend_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// Recovery on MariaDB must wait for a branch's owner, whichever its account.
func TestAliveSeesOtherAccountsOnMariaDB(t *testing.T) {
	r := newRig(t, 1)
	token := r.open().conn(true).Token()
	user := testserver.UniqueName()
	r.exec("CREATE USER " + user)
	t.Cleanup(func() { r.exec("DROP USER " + user) })
	r.exec("GRANT SELECT ON " + r.database + ".* TO " + user)
	r.sources[0].Config = r.sources[0].Config.Clone()
	r.sources[0].Config.User, r.sources[0].Config.Passwd = user, ""
	alive, err := r.open().conn(true).Alive(t.Context(), token+".0123456789abcd")
	require.NoError(t, err)
	require.Equal(t, r.server.MariaDB, alive)
}
