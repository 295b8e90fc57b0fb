package check

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// A topology that lists 4 of 8 shards under mod places every row of those 4
// rightly, and misses half of the table. Only the names of the tables that it
// leaves out can show that.

// physical is a table on a server, with its name in lower case.
type physical struct {
	server          uint64
	database, table string
}

// neighbour is a table that no sharded or broadcast table has as a shard.
type neighbour struct {
	// source is a source on its server.
	source          int
	database, table string
}

// neighbours returns the unsharded tables in the sources' databases, and in those
// that differ from one of them only in the number at the end of the name.
func (c *checker) neighbours(ctx context.Context) []neighbour {
	var all []neighbour
	servers := make([]uint64, len(c.settings))
	seen := map[physical]bool{}
	for source, settings := range c.settings {
		if settings == nil {
			continue
		}
		c.inspect(ctx, source, func(conn *backend.Conn) error {
			servers[source] = conn.Instance()
			databases, err := c.likeDatabases(ctx, conn, source)
			for _, database := range databases {
				if key := (physical{server: conn.Instance(), database: database}); !seen[key] && err == nil {
					seen[key] = true
					var tables [][]string
					tables, err = conn.QueryText(ctx, "SHOW FULL TABLES FROM "+sqltext.Quote(database)+" WHERE Table_type = 'BASE TABLE'")
					for _, row := range tables {
						all = append(all, neighbour{source, database, row[0]})
					}
					if denied(err) {
						err = nil
					}
				}
			}
			return err
		})
	}
	c.aliases(ctx)
	listed := map[physical]bool{}
	for _, t := range c.Layout.Tables() {
		for _, shard := range t.Shards {
			listed[physical{servers[shard.Source], c.database(shard.Source), strings.ToLower(shard.Table)}] = true
		}
	}
	return slices.DeleteFunc(all, func(n neighbour) bool {
		return listed[physical{servers[n.source], n.database, strings.ToLower(n.table)}]
	})
}

// aliases reports the sources that are the first one's database under another address.
func (c *checker) aliases(ctx context.Context) {
	first := c.Layout.Sources[0]
	for number, source := range c.Layout.Sources {
		if c.settings[0] != nil && c.settings[number] != nil && source.Config.Addr != first.Config.Addr && c.cluster.SameDatabase(ctx, 0, number) {
			c.found(Warning, Settings, source.Name, "it is the database of %s under another address, so each of its shards and the unsharded table of that name "+
				"are one physical table: correct its DSN, or give both one address", first.Name)
		}
	}
}

func (c *checker) database(source int) string { return c.Layout.Sources[source].Config.DBName }

// likeDatabases returns a source's database, and then those of its server that
// are numbered like it and that no source names.
func (c *checker) likeDatabases(ctx context.Context, conn *backend.Conn, source int) ([]string, error) {
	own := c.database(source)
	databases := []string{own}
	stem := strings.TrimRight(own, "0123456789")
	if stem == own {
		return databases, nil
	}
	rows, err := conn.QueryText(ctx, "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA ORDER BY 1")
	for _, row := range rows {
		named := slices.ContainsFunc(c.Layout.Sources, func(s layout.Source) bool { return strings.EqualFold(s.Config.DBName, row[0]) })
		if !named && row[0] != stem && strings.TrimRight(row[0], "0123456789") == stem {
			databases = append(databases, row[0])
		}
	}
	return databases, err
}

var digits = regexp.MustCompile(`\d+`)

// namedLike reports whether a table has the name of t, that name and a number,
// or the name of a shard of t with other numbers.
func namedLike(t *layout.Table) func(table string) bool {
	form := func(name string) string { return digits.ReplaceAllString(strings.ToLower(name), "0") }
	logical := strings.ToLower(t.Name)
	forms := map[string]bool{}
	for _, shard := range t.Shards {
		if !strings.EqualFold(shard.Table, t.Name) {
			forms[form(shard.Table)] = true
		}
	}
	return func(table string) bool {
		suffix, ok := strings.CutPrefix(strings.ToLower(table), logical)
		return forms[form(table)] || ok && (suffix == "" || form(suffix) == "_0")
	}
}

// unlisted reports the tables with rows that look like shards of t.
func (c *checker) unlisted(ctx context.Context, t *layout.Table, severity Severity) {
	var names []string
	like := namedLike(t)
	for _, n := range c.others {
		if !like(n.table) {
			continue
		}
		err := c.onSource(ctx, n.source, func(conn *backend.Conn) error {
			rows, err := conn.QueryText(ctx, "SELECT 1 FROM "+sqltext.Quote(n.database)+"."+sqltext.Quote(n.table)+" LIMIT 1")
			if len(rows) > 0 {
				names = append(names, c.neighbourName(n))
			}
			return err
		})
		if !denied(err) {
			c.failed(n.source, err)
		}
	}
	if names != nil {
		c.found(severity, Unlisted, t.Name, "no statement on it sees the rows in %s: if they are its rows, correct its shards and sources", several(names))
	}
}

func (c *checker) neighbourName(n neighbour) string {
	if n.database == c.database(n.source) {
		return c.cluster.Name(n.source) + "." + n.table
	}
	return n.table + " of the database " + n.database + " beside " + c.cluster.Name(n.source)
}
