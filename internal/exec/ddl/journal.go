package ddl

import (
	"context"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/prelock"
)

// A missing journal costs only speed, and `shardmysql check` reports it. So what
// follows a statement, to install a journal or to drop one's table, never fails it.

// journalPatience is how long that waits for a table that is in use.
const journalPatience = 30 * time.Second

// eachSource runs work for each source of shards, with what it holds of journals and its shards among them.
func (j *job) eachSource(ctx context.Context, shards []layout.Shard, work func(*backend.Conn, *journal.Inventory, []layout.Shard) error) (first error) {
	for source := range j.Layout.Sources {
		here := slices.DeleteFunc(slices.Clone(shards), func(shard layout.Shard) bool { return shard.Source != source })
		if len(here) == 0 {
			continue
		}
		err := j.on(ctx, source, func(conn *backend.Conn) error {
			inv, err := journal.Installed(ctx, conn)
			if err != nil {
				return err
			}
			return work(conn, inv, here)
		})
		if first == nil {
			first = err
		}
	}
	return first
}

// settleJournals gives shards the journals that want returns, and leaves those alone for which it reports false.
func (j *job) settleJournals(ctx context.Context, shards []layout.Shard, want func(*backend.Conn, *journal.Inventory, layout.Shard) (*journal.Spec, bool)) {
	_ = j.eachSource(ctx, shards, func(conn *backend.Conn, inv *journal.Inventory, shards []layout.Shard) error { // see above
		wanted := journal.Wanted{}
		for _, shard := range shards {
			if spec, ok := want(conn, inv, shard); ok {
				wanted[shard.Table] = spec
			}
		}
		if len(wanted) == 0 {
			return nil
		}
		if may, err := j.mayInstall(ctx, conn, shards[0]); err != nil {
			return err
		} else if !may {
			for shard := range wanted {
				wanted[shard] = nil
			}
		}
		statements, err := inv.Plan(ctx, conn, wanted)
		if err != nil {
			return err
		}
		return journal.Run(ctx, conn, statements, journalPatience)
	})
}

// mayInstall reports whether the account has the grants that a journal's triggers and function
// run with. A server lets it create them without, and they would then fail. Roles may not count there.
func (j *job) mayInstall(ctx context.Context, conn *backend.Conn, shard layout.Shard) (bool, error) {
	privileges := []string{"TRIGGER", "SELECT", "INSERT"}
	if conn.MariaDB() { // whose triggers call a procedure, which another account may have made
		privileges = append(privileges, "EXECUTE")
	}
	for _, privilege := range privileges {
		if granted, err := prelock.Granted(ctx, conn, privilege, j.Layout.Sources[shard.Source].Config.DBName, ""); !granted {
			return false, err
		}
	}
	if granted, err := prelock.GrantedToDefiner(ctx, conn, "PROCESS"); granted || err != nil {
		return granted, err
	}
	children, err := journal.ReadChildren(ctx, conn, journal.View) // has another account made the function?
	return children != journal.Unknown, err
}

// fittingJournal returns the journal of the first list of columns that fits a shard
// as it is now, or nil. It reports false if the shard cannot be read.
func (j *job) fittingJournal(ctx context.Context, conn *backend.Conn, shard layout.Shard, choices ...[]string) (*journal.Spec, bool) {
	def, err := j.names.ReadShard(ctx, conn, shard.Source, shard.Table)
	if err != nil || def == nil {
		return nil, false
	}
	for _, columns := range choices {
		if spec, err := journal.NewSpec(shard.Table, def, columns); err == nil && columns != nil {
			return spec, true
		}
	}
	return nil, true
}

// installJournals follows a CREATE TABLE. A shard that was there before keeps the journal that it has.
func (j *job) installJournals(ctx context.Context, t *layout.Table, created []site) {
	if t.Journal == nil {
		return
	}
	j.settleJournals(ctx, t.Shards, func(conn *backend.Conn, inv *journal.Inventory, shard layout.Shard) (*journal.Spec, bool) {
		if len(inv.Of(shard.Table)) > 0 && !slices.ContainsFunc(created, func(at site) bool { return at.Shard == shard }) {
			return nil, false
		}
		return j.fittingJournal(ctx, conn, shard, t.Journal)
	})
}

// dropJournals follows a DROP TABLE, which has taken the triggers with it.
func (j *job) dropJournals(ctx context.Context, tables []tableName) {
	var shards []layout.Shard
	for _, name := range tables {
		if name.logical {
			shards = append(shards, name.table.Shards...)
		}
	}
	j.settleJournals(ctx, shards, func(conn *backend.Conn, inv *journal.Inventory, shard layout.Shard) (*journal.Spec, bool) {
		if len(inv.Of(shard.Table)) == 0 {
			return nil, false
		}
		creation, err := j.names.ShowCreate(ctx, conn, shard.Source, shard.Table)
		return nil, creation == nil && err == nil
	})
}
