package orms

import (
	"context"
	"database/sql"
	"os"
	"testing"

	"github.com/golang-migrate/migrate/v4"
	migratemysql "github.com/golang-migrate/migrate/v4/database/mysql"
	_ "github.com/golang-migrate/migrate/v4/source/file"
	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"
)

func openGoose(dsn, dir string) (*goose.Provider, error) {
	pool, err := sql.Open("shardmysql", dsn)
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(goose.DialectMySQL, pool, os.DirFS(dir))
}

func openMigrate(dsn, dir string) (*migrate.Migrate, error) {
	pool, err := sql.Open("shardmysql", dsn)
	if err != nil {
		return nil, err
	}
	target, err := migratemysql.WithInstance(pool, &migratemysql.Config{})
	if err != nil {
		return nil, err
	}
	return migrate.NewWithDatabaseInstance("file://"+dir, "mysql", target)
}

// checkMigrations takes a tool up through both migrations, with rows in the
// table before the second, and down again. Each step returns the new version.
func checkMigrations(t *testing.T, s *shards, up, down func() int) {
	pool, err := sql.Open("shardmysql", s.dsn)
	require.NoError(t, err)
	defer pool.Close()

	require.Equal(t, 1, up())
	s.checkColumns(t, "id,amount")
	fill(t, pool, 1)
	s.checkPage(t, func(ctx context.Context) (page []order) {
		rows, err := pool.QueryContext(ctx, "SELECT id, amount FROM orders ORDER BY amount DESC, id DESC LIMIT ?, ?", pageOffset, pageSize)
		require.NoError(t, err)
		defer rows.Close()
		for rows.Next() {
			var o order
			require.NoError(t, rows.Scan(&o.ID, &o.Amount))
			page = append(page, o)
		}
		require.NoError(t, rows.Err())
		return page
	})

	require.Equal(t, 2, up())
	s.checkColumns(t, "id,amount,note")
	var noted int
	require.NoError(t, pool.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM orders WHERE note = 'first; old'").Scan(&noted))
	require.Equal(t, 10, noted)

	require.Equal(t, 1, down())
	s.checkColumns(t, "id,amount")
	require.Equal(t, 0, down())
	s.checkColumns(t, "")
}

func TestGoose(t *testing.T) {
	s := newShards(t, "parseTime=true")
	provider, err := openGoose(s.dsn, "testdata/goose")
	require.NoError(t, err)
	defer provider.Close()
	version := func(_ *goose.MigrationResult, err error) int {
		require.NoError(t, err)
		version, err := provider.GetDBVersion(t.Context())
		require.NoError(t, err)
		return int(version)
	}
	checkMigrations(t, s,
		func() int { return version(provider.UpByOne(t.Context())) },
		func() int { return version(provider.Down(t.Context())) })
}

func TestGolangMigrate(t *testing.T) {
	s := newShards(t, "multiStatements=true")
	m, err := openMigrate(s.dsn, "testdata/migrate")
	require.NoError(t, err)
	defer m.Close()
	step := func(n int) int {
		require.NoError(t, m.Steps(n))
		version, dirty, err := m.Version()
		if version == 0 {
			require.ErrorIs(t, err, migrate.ErrNilVersion)
		}
		require.False(t, dirty)
		return int(version)
	}
	checkMigrations(t, s, func() int { return step(1) }, func() int { return step(-1) })

	require.NoError(t, m.Up())
	require.ErrorIs(t, m.Up(), migrate.ErrNoChange)
	require.NoError(t, m.Drop())
	s.checkColumns(t, "")
}
