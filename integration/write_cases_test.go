package integration

import (
	"testing"

	"github.com/shardmysql/shardmysql/internal/testkit"
)

func TestWriteCases(t *testing.T) {
	for _, layout := range testkit.Layouts {
		t.Run(layout.Name, func(t *testing.T) {
			f := layout.Fresh(t)
			pair := f.Open(t, testkit.Access{})
			for _, c := range testkit.Writes(t) {
				pair.MayFail().Exec(t, c.SQL, c.Args...)
			}
			f.CheckTables(t, "orders", "items", "users")
		})
	}
}
