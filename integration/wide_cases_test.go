package integration

import (
	"strings"
	"testing"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// The wide cases go beyond what the driver runs. Each may be refused for its cause, but none may be wrong.
func TestWideReads(t *testing.T) {
	f := testkit.Tables2x3.Shared(t)
	twin := f.Open(t, testkit.Access{}).MayFail()
	for _, c := range testkit.WideReads(t) {
		if !f.Server.MariaDB || !strings.HasSuffix(c.Kind, "(MySQL only)") {
			t.Run(c.Kind, func(t *testing.T) { twin.MayRefuse(c.Refusal).QueryOnce(t, c.SQL, c.Args...) })
		}
	}
}

func TestWideWrites(t *testing.T) {
	f := testkit.Tables2x3.Fresh(t)
	twin := f.Open(t, testkit.Access{})
	for _, c := range testkit.WideWrites(t) {
		twin.MayRefuse(c.Refusal).Exec(t, c.SQL, c.Args...)
	}
	f.CheckTables(t, "orders", "items", "users")
}
