package ddl

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// drop is DROP TABLE. Each source gets one statement for all its shards, so
// that tables that refer to each other can go together.
type drop struct {
	*planner
	tables   []tableName
	ifExists bool
}

func (p *planner) dropTables(at int) (exec.Node, error) {
	tables, logical := p.tablesAt(p.skipCondition(at))
	if !logical || p.Is(1, "TEMPORARY") {
		return p.asWritten, nil
	}
	return &drop{planner: p, tables: tables, ifExists: tables[0].From > at}, nil
}

// removal is one statement of a drop.
type removal struct {
	shards []layout.Shard
	names  []string
	sql    string
}

// removals returns the statements to send, in groups that MySQL would apply
// as one, and its error for the sharded or broadcast tables that do not exist.
func (d *drop) removals(ctx context.Context, j *job) (groups [][]*removal, unknown, err error) {
	present := make([][]layout.Shard, len(d.tables))
	var absent []string
	resumed, mariaDB := false, false
	for i, name := range d.tables {
		present[i] = name.table.Shards
		if !name.logical {
			continue
		}
		sites, err := j.survey(ctx, name.table)
		if err != nil {
			return nil, nil, err
		}
		mariaDB = sites[0].mariaDB
		present[i] = slices.DeleteFunc(slices.Clone(present[i]), func(shard layout.Shard) bool {
			return sites[slices.IndexFunc(sites, func(at site) bool { return at.Shard == shard })].missing()
		})
		if len(present[i]) == 0 {
			absent = append(absent, d.env.Names.Database+"."+name.table.Name)
		}
		resumed = resumed || len(present[i]) > 0 && len(present[i]) < len(sites)
	}
	if len(absent) > 0 && !d.ifExists && !resumed {
		unknown = errno.New(errno.BadTable, "Unknown table '%s'", strings.Join(absent, ","))
		if !mariaDB {
			return nil, nil, unknown
		}
	}
	// MySQL drops all the tables or none. MariaDB drops those that it can.
	step := len(d.tables)
	if mariaDB {
		step = 1
	}
	for from := 0; from < len(d.tables); from += step {
		group, err := d.group(ctx, j, d.tables[from:from+step], present[from:from+step], resumed)
		if err != nil {
			return nil, nil, err
		}
		groups = append(groups, group)
	}
	return groups, unknown, nil
}

// group puts the sources that may object first, while nothing is lost yet: one
// with a foreign key to a copy, then the first, where a table may be missing.
func (d *drop) group(ctx context.Context, j *job, tables []tableName, present [][]layout.Shard, resumed bool) ([]*removal, error) {
	bySource := make([]removal, len(j.Layout.Sources))
	for i, name := range tables {
		for _, shard := range present[i] {
			r := &bySource[shard.Source]
			r.shards, r.names = append(r.shards, shard), append(r.names, d.nameOn(name, shard))
		}
	}
	condition := ""
	if resumed && !d.ifExists {
		condition = "IF EXISTS "
	}
	var first, rest []*removal
	for i := range bySource {
		r := &bySource[i]
		if len(r.shards) == 0 {
			continue
		}
		r.sql = d.withTables(d.tables, condition+strings.Join(r.names, ", "))
		if referenced, err := j.referenced(ctx, r.shards); err != nil {
			return nil, err
		} else if referenced {
			first = append(first, r)
		} else {
			rest = append(rest, r)
		}
	}
	return append(first, rest...), nil
}

// referenced reports whether a table outside shards, which lie on one source,
// has a foreign key to a broadcast table among them. Only such a table can be
// referred to on some of its sources and not on others.
func (j *job) referenced(ctx context.Context, shards []layout.Shard) (bool, error) {
	source := shards[0].Source
	var all, copies []string
	for _, shard := range shards {
		all = append(all, shard.Table)
		if t := j.names.Owner(source, shard.Table); t != nil && t.Broadcast {
			copies = append(copies, shard.Table)
		}
	}
	if len(copies) == 0 {
		return false, nil
	}
	rows, err := j.queryText(ctx, source, "SELECT TABLE_NAME, REFERENCED_TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = DATABASE()")
	return slices.ContainsFunc(rows, func(row []string) bool {
		return sqltext.ContainsName(copies, row[1]) && !sqltext.ContainsName(all, row[0])
	}), err
}

func (d *drop) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	j, end := begin(call, d.tables...)
	defer end()
	groups, objection, err := d.removals(ctx, j)
	if err != nil {
		return exec.Result{}, err
	}
	for _, group := range groups {
		for i, r := range group {
			_, err := j.exec(ctx, r.shards[0].Source, r.sql)
			if i == 0 && errno.Of(err) != 0 {
				objection = cmp.Or(objection, err)
				break
			}
			if err != nil {
				return exec.Result{}, j.failed(r.shards[0], err)
			}
			for _, shard := range r.shards {
				j.done[shard] = true
			}
		}
	}
	j.dropJournals(ctx, d.tables)
	for _, name := range d.tables {
		if name.logical && slices.ContainsFunc(name.table.Shards, func(shard layout.Shard) bool { return j.done[shard] }) {
			objection = cmp.Or(objection, restartSequence(ctx, call, name.table))
		}
	}
	return exec.Result{}, objection
}

func (d *drop) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	j := newJob(call)
	groups, _, err := d.removals(ctx, j)
	var targets []exec.Target
	for _, r := range slices.Concat(groups...) {
		targets = append(targets, j.target(r.shards[0], r.sql))
	}
	return exec.Steps("define", exec.FanOut, targets...), err
}
