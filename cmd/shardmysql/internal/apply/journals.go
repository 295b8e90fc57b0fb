package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/meta/journal"
	"github.com/shardmysql/shardmysql/internal/meta/prelock"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// journalGrants make and remove a journal. Its triggers and the source's function then run with them.
var journalGrants = []string{"SELECT", "INSERT", "CREATE", "DROP", "TRIGGER", "CREATE VIEW", "CREATE ROUTINE", "ALTER ROUTINE", "EXECUTE"}

func planJournals(ctx context.Context, p *plan) error {
	inv, err := journal.Installed(ctx, p.conn)
	if err == nil {
		err = inv.CheckDefiners(ctx, p.conn)
	}
	if err != nil {
		return err
	}
	wanted, err := p.wantedJournals(ctx, inv)
	if err != nil {
		return err
	}
	var journaled []string
	for _, shard := range slices.Sorted(maps.Keys(wanted)) {
		if wanted[shard] != nil {
			journaled = append(journaled, shard)
		}
	}
	statements, err := inv.Plan(ctx, p.conn, wanted)
	if err == nil {
		err = p.describeJournals(ctx, inv, wanted)
	}
	if errno.TableDenied(err) {
		return errors.Join(p.needGrants(ctx, journalGrants...), p.unlessProblem(err))
	} else if err != nil {
		return err
	}
	if len(statements) > 0 {
		p.statements = append(p.statements, statements...)
		if len(p.changes) == 0 {
			p.changes = append(p.changes, Change{Remove, "journal", p.subject(""), "the function and view of its last journal"})
		}
		err = errors.Join(p.needGrants(ctx, journalGrants...), p.needTrust(ctx), p.needWritable(ctx))
	}
	if len(journaled) > 0 {
		p.after = append(p.after, func(ctx context.Context) error { return p.verifyJournals(ctx, journaled) })
		err = errors.Join(err, p.needFitServer(ctx, journaled))
	}
	return err
}

// unlessProblem drops an error that a problem already explains.
func (p *plan) unlessProblem(err error) error {
	if len(p.problems) > 0 {
		return nil
	}
	return err
}

// wantedJournals covers the shards that the topology lists, and those of journals that have outlived them.
func (p *plan) wantedJournals(ctx context.Context, inv *journal.Inventory) (journal.Wanted, error) {
	wanted := journal.Wanted{}
	var listed []string
	for _, t := range p.Layout.Tables() {
		for _, shard := range t.Shards {
			// Another source may be this same database.
			if config := p.Layout.Sources[shard.Source].Config; config.Addr == p.source().Config.Addr && config.DBName == p.source().Config.DBName {
				listed = append(listed, shard.Table)
			}
		}
		for _, shard := range t.On(p.conn.Source()) {
			if t.Journal == nil {
				wanted[shard] = nil
			} else if err := p.wantJournal(ctx, wanted, shard, t.Journal); err != nil {
				return nil, err
			}
		}
	}
	for _, parts := range inv.Journals {
		if parts.Shard == "" {
			p.note(parts.Name, "left, since its comment no longer names its shard")
		} else if !slices.ContainsFunc(listed, func(shard string) bool { return inv.Same(shard, parts.Shard) }) {
			if err := p.probe(ctx, parts.Shard); errno.Is(err, errno.NoSuchTable) {
				wanted[parts.Shard] = nil
			} else if err != nil && errno.Of(err) == 0 {
				return nil, err
			} else {
				p.note(parts.Shard, "its journal is left, since the topology does not list the table")
			}
		}
	}
	if inv.Later != nil {
		p.note("", "left to the later release of shardmysql that made them: %s", strings.Join(inv.Later, ", "))
	}
	return wanted, nil
}

// probe tells a table that does not exist from one that the account cannot see.
func (p *plan) probe(ctx context.Context, table string) error {
	_, err := p.conn.QueryText(ctx, "SELECT * FROM "+sqltext.Quote(table)+" LIMIT 0")
	return err
}

func (p *plan) wantJournal(ctx context.Context, wanted journal.Wanted, shard string, columns []string) error {
	switch err := p.probe(ctx, shard); {
	case errno.Is(err, errno.NoSuchTable):
		wanted[shard] = nil
		p.note(shard, "it does not exist yet: CREATE TABLE through the driver makes its journal too")
		return nil
	case errno.TableDenied(err):
		fix, err := p.grant(ctx, "SELECT", sqltext.Quote(p.source().Config.DBName))
		p.problem(shard, fix, "the account cannot read it")
		return err
	case err != nil:
		return err
	}
	def, err := p.names.ReadShard(ctx, p.conn, p.conn.Source(), shard)
	if def == nil {
		return err
	}
	spec, err := journal.NewSpec(shard, def, columns)
	if err != nil {
		p.problem(shard, "", "it cannot have its journal, since %v", err)
		return nil
	}
	wanted[shard] = spec
	return nil
}

func (p *plan) describeJournals(ctx context.Context, inv *journal.Inventory, wanted journal.Wanted) error {
	for _, shard := range slices.Sorted(maps.Keys(wanted)) {
		spec, has := wanted[shard], inv.Of(shard)
		change := Change{Remove, "journal", p.subject(shard), ""}
		if spec == nil {
			if len(has) > 0 {
				p.changes = append(p.changes, change)
			}
			continue
		}
		switch {
		case len(has) == 0:
			change.Action = Create
		case slices.ContainsFunc(has, func(parts journal.Parts) bool { return parts.Name != spec.Name }):
			change.Action = Replace
		default:
			change.Action = Repair
		}
		var columns []string
		for _, column := range spec.Columns {
			columns = append(columns, column.Name)
		}
		change.Detail = strings.Join(columns, ", ")
		if statements, err := inv.Plan(ctx, p.conn, journal.Wanted{shard: spec}); err != nil {
			return err
		} else if len(statements) > 0 {
			p.changes = append(p.changes, change)
		}
	}
	return nil
}

// needFitServer names what would keep the journals of shards from being exact, or from being used.
func (p *plan) needFitServer(ctx context.Context, shards []string) error {
	if err := p.needRowLog(ctx); err != nil {
		return err
	}
	if len(p.statements) == 0 {
		if granted, err := prelock.GrantedToDefiner(ctx, p.conn, "PROCESS"); !granted {
			return err // an account that has nothing to change needs no grant
		}
	}
	if granted, err := p.needProcess(ctx, "by which a journal's readers learn of a TRUNCATE"); !granted {
		return err
	}
	sharing, err := journal.SharingTablespace(ctx, p.conn, shards)
	for _, shard := range sharing {
		p.problem(shard, "ALTER TABLE "+sqltext.Quote(p.source().Config.DBName)+"."+sqltext.Quote(shard)+" TABLESPACE = innodb_file_per_table",
			"it has no tablespace of its own, so a TRUNCATE would leave no trace")
	}
	return errors.Join(err, p.needNoReplication(ctx))
}

// verifyJournals looks at the journals as a reader would, and seals what waits in them.
func (p *plan) verifyJournals(ctx context.Context, shards []string) error {
	inspection, err := journal.Inspect(ctx, p.conn, p.Layout, p.names, nil)
	if err != nil {
		return err
	}
	missing, err := p.lacking(ctx, "INSERT", "UPDATE", "DELETE")
	if err != nil {
		return err
	}
	readOnly, err := p.conn.ReadOnly(ctx)
	if err != nil {
		return err
	}
	for _, shard := range shards {
		switch state := inspection.Shard(shard); {
		case state.Problem == journal.Fresh:
		case state.Problem != "":
			return fmt.Errorf("readers cannot use the journal of %s, since %s", p.subject(shard), state.Problem)
		case missing == nil && !readOnly:
			if err := p.seal(ctx, state.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// seal goes on until it has caught up with the writers, or its patience ends.
func (p *plan) seal(ctx context.Context, name string) error {
	for start := time.Now(); ; {
		if sealed, err := journal.Seal(ctx, p.conn, name); sealed < journal.BatchImages || time.Since(start) > p.Patience {
			return err
		}
	}
}
