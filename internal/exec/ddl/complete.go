package ddl

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/config/rule"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// checkCompletion refuses to create the missing shards of t, unless they are
// right to be empty: the table has no rows, or it has gained ranges or periods
// and its rows lie where the rule puts them.
func (j *job) checkCompletion(ctx context.Context, t *layout.Table, sites []site) error {
	var filled []site
	for _, at := range sites {
		if at.missing() {
			continue
		}
		if found, err := j.hasRows(ctx, "TRUE", at.Shard); err != nil {
			return err
		} else if found {
			filled = append(filled, at)
		}
	}
	if len(filled) == 0 {
		return j.checkUnsharded(ctx, t)
	}
	holder := schema.ShardName(j.Layout, filled[0].Shard)
	for _, at := range sites {
		if at.exists() || liesBeyond(t, at, filled) {
			continue
		}
		missing := schema.ShardName(j.Layout, at.Shard)
		if t.Broadcast {
			return fault.Refuse("create an empty copy "+missing+" of the broadcast table "+t.Name+", since "+holder+" has rows",
				"copy the table with its rows from "+holder+", as with mysqldump, while nothing writes to it")
		}
		return fault.Refuse("create an empty shard "+missing+" of "+t.Name+", since "+holder+" has rows, so that some may belong on it",
			"if the shard was lost, restore it; if it is right to be empty, create it with the mysql driver; if the rows were never spread, "+spreadRows(t, holder))
	}
	return j.checkPlacement(ctx, t, filled)
}

func spreadRows(t *layout.Table, holder string) string {
	return "rename " + holder + " with the mysql driver, create " + t.Name + " again, and fill it through this driver, as by INSERT ... SELECT"
}

// checkUnsharded refuses to hide the rows that the first source has under the
// logical name, behind empty shards.
func (j *job) checkUnsharded(ctx context.Context, t *layout.Table) error {
	whole := layout.Shard{Table: t.Name}
	if j.names.Owner(0, t.Name) != nil {
		return nil
	}
	found, err := j.hasRows(ctx, "TRUE", whole)
	if errno.Is(err, errno.NoSuchTable, errno.TableAccessDenied, errno.ViewInvalid) {
		return nil
	} else if !found {
		return err
	}
	holder := schema.ShardName(j.Layout, whole)
	return fault.Refuse("create empty shards of "+t.Name+", since they would hide the rows of "+holder, spreadRows(t, holder))
}

// liesBeyond reports whether a shard's range or period comes before or after
// those of all the filled shards. One between them was lost.
func liesBeyond(t *layout.Table, at site, filled []site) bool {
	return slices.ContainsFunc(t.Levels, func(level rule.Level) bool {
		choice := func(s site) int { return s.number / level.Stride % level.Rule.Shards() }
		return level.Rule.Grows() && (!slices.ContainsFunc(filled, func(s site) bool { return choice(s) <= choice(at) }) ||
			!slices.ContainsFunc(filled, func(s site) bool { return choice(s) >= choice(at) }))
	})
}

// checkPlacement refuses rows that the rule puts on another shard.
func (j *job) checkPlacement(ctx context.Context, t *layout.Table, filled []site) error {
	def, err := j.read(ctx, filled[0].Shard)
	if err != nil {
		return err
	}
	router, err := route.New(t, def, j.Layout.Sources[filled[0].Source].Config)
	if err != nil {
		return err
	}
	for _, at := range filled {
		settings, err := j.Session.Settings(ctx, at.Source)
		if err != nil {
			return err
		}
		router := router.For(&value.Settings{MariaDB: settings.MariaDB, SystemTimeZone: settings.SystemTimeZone})
		for _, query := range keyQueries(t, at.Shard) {
			err := j.eachRow(ctx, at.Source, query, func(keys []driver.Value) error {
				if home, err := router.Home(keys, settings.TimeZone); err == nil && home == at.number {
					return nil
				}
				holder := schema.ShardName(j.Layout, at.Shard)
				return fault.Refuse("create the missing shards of "+t.Name+", since "+holder+" has rows that the rule does not put there",
					"correct the rule, or "+spreadRows(t, holder))
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// keyQueries select the keys that show whether a shard keeps within its range
// or period. Under an ordered rule its least and its greatest do. A NULL key may lie anywhere.
func keyQueries(t *layout.Table, shard layout.Shard) (queries []string) {
	keys := make([]string, len(t.Keys))
	for i, key := range t.Keys {
		keys[i] = sqltext.Quote(key)
	}
	from := strings.Join(keys, ", ") + " FROM " + sqltext.Quote(shard.Table) + " WHERE " + strings.Join(keys, " IS NOT NULL AND ") + " IS NOT NULL"
	for _, level := range t.Levels {
		if level.Rule.Ordered() {
			ordered := "SELECT " + from + " ORDER BY " + sqltext.Quote(level.Key)
			queries = append(queries, ordered+" LIMIT 1", ordered+" DESC LIMIT 1")
		} else if level.Rule.Grows() {
			return []string{"SELECT DISTINCT " + from + schema.EveryRow}
		}
	}
	return queries
}

func (j *job) eachRow(ctx context.Context, source int, query string, visit func([]driver.Value) error) error {
	return j.on(ctx, source, func(conn *backend.Conn) error {
		rows, err := j.QueryOn(ctx, conn, exec.Target{Source: source, Statement: backend.Statement{SQL: query}})
		if err != nil {
			return err
		}
		return exec.Each(rows, visit)
	})
}
