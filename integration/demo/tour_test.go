package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func TestTour(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), testserver.Shared(t), leastRows, &out))
	assert.Regexp(t, `FROM .?orders_\d.* > \?`, out.String(), "a shard's SQL, with its key bound")
	assert.Regexp(t, `page 3 +\| +\d{3} .*keyset +\| +\d{3} .*\| +\d,\d{3} `, out.String())
	assert.Regexp(t, `page 100 +\| +([12],)?\d{3} .*\| +\d\d,\d{3} `, out.String())
	// Another test's ALTER TABLE may cost a count, so either will do.
	assert.Regexp(t, `page 182 +\d\d,\d{3} \| +\d\d,\d{3} .*(the journal|a count)\n`, out.String())
}
