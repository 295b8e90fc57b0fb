package journal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// A journal is found by its name, so that of version 1 must never change.
func TestTheNameOfVersion1(t *testing.T) {
	def := &schema.Table{Primary: []string{"id"}, Columns: []schema.Column{
		{Name: "id", Type: "bigint", FullType: "bigint unsigned"},
		{Name: "Status", Type: "varchar", FullType: "varchar(10)", Collation: "utf8mb4_bin", Nullable: true},
		{Name: "note", Type: "text", FullType: "text"},
	}}
	name := func(declared ...string) string {
		spec, err := NewSpec("Orders-0", def, declared)
		require.NoError(t, err)
		return spec.Name
	}
	assert.Equal(t, "shardmysql_j1_orders0_0d28f2201845", name("status"))
	assert.Equal(t, name("status"), name("STATUS", "id"))
	assert.NotEqual(t, name("status"), name())

	_, err := NewSpec("orders_0", def, []string{"note"})
	assert.EqualError(t, err, "its column note has the type text")
}
