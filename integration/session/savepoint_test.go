package session_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// Random histories give the rows and errors of one connection, on which each
// source is one row.
func TestSavepointsActAsOnOneConnection(t *testing.T) {
	r := newRig(t)
	s := r.session()
	oracle, err := r.server.Connect(t, r.server.Database(t)).Conn(t.Context())
	require.NoError(t, err)
	defer oracle.Close()
	ask := func(statement string) error {
		_, err := oracle.ExecContext(t.Context(), statement)
		return err
	}
	require.NoError(t, ask("CREATE TABLE t (id INT PRIMARY KEY, n INT)"))
	require.NoError(t, ask("INSERT INTO t VALUES (0, 0), (1, 0), (2, 0)"))

	random := rand.New(rand.NewPCG(7, 8))
	for round := range 25 {
		if round > 0 { // The first round is outside a transaction.
			r.begin(s)
			require.NoError(t, ask("BEGIN"))
		}
		for range 30 {
			name, source := []string{"p", "P", "q", "r s"}[random.IntN(4)], random.IntN(3)
			switch random.IntN(8) {
			case 0, 1, 2:
				require.Equal(t, ask("SAVEPOINT `"+name+"`"), s.Savepoint(t.Context(), name))
			case 3:
				require.Equal(t, ask("ROLLBACK TO `"+name+"`"), s.RollbackTo(t.Context(), name))
			case 4:
				require.Equal(t, ask("RELEASE SAVEPOINT `"+name+"`"), s.ReleaseSavepoint(t.Context(), name))
			default:
				r.write(s, source, increment)
				require.NoError(t, ask(fmt.Sprint("UPDATE t SET n = n + 1 WHERE id = ", source)))
			}
		}
		require.NoError(t, s.Commit(t.Context()))
		require.NoError(t, ask("COMMIT"))
		var want string
		require.NoError(t, oracle.QueryRowContext(t.Context(), "SELECT GROUP_CONCAT(n ORDER BY id SEPARATOR ' ') FROM t").Scan(&want))
		require.Equal(t, "["+want+"]", fmt.Sprint(r.committed()))
	}
}
