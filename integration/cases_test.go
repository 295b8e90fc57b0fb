package integration

import (
	"testing"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// eachLayout runs a test on the shared, read-only copy of each layout.
func eachLayout(t *testing.T, access testkit.Access, test func(*testing.T, *testkit.Pair)) {
	t.Helper()
	for _, layout := range testkit.Layouts {
		t.Run(layout.Name, func(t *testing.T) { test(t, layout.Shared(t).Open(t, access)) })
	}
}

func TestReadCases(t *testing.T) {
	eachLayout(t, testkit.Access{}, func(t *testing.T, pair *testkit.Pair) {
		for _, c := range testkit.Reads(t) {
			t.Run(c.Kind, func(t *testing.T) { pair.Query(t, c.SQL, c.Args...) })
		}
	})
}
