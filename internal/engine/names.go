package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// aliases are the shards that would be unsharded tables too, if their source
// turned out to be the first one's database under another address. They are
// keyed by their names in lower case.
type aliases map[string][]layout.Shard

func aliasesOf(l *layout.Layout) aliases {
	found, first := aliases{}, l.Sources[0]
	for number, source := range l.Sources {
		if source.Config.Addr == first.Config.Addr || !strings.EqualFold(source.Config.DBName, first.Config.DBName) {
			continue
		}
		for table := range source.Shards {
			if key := strings.ToLower(table); first.Shards[table] == "" && l.Table(table) == nil {
				found[key] = append(found[key], layout.Shard{Source: number, Table: table})
			}
		}
	}
	return found
}

// in returns the aliases that a statement may name.
func (a aliases) in(s *sqltext.Statement) []layout.Shard {
	if len(a) == 0 {
		return nil
	}
	var named []layout.Shard
	for i := range s.Tokens {
		for _, shard := range a[strings.ToLower(s.Name(i))] {
			if !slices.Contains(named, shard) {
				named = append(named, shard)
			}
		}
	}
	return named
}

func checkAliases(ctx context.Context, call *exec.Call, named []layout.Shard) error {
	for _, shard := range named {
		if call.Session.Cluster().SameDatabase(ctx, 0, shard.Source) {
			source := call.Layout.Sources[shard.Source]
			return fault.Refuse(
				fmt.Sprintf("use the unsharded table %[1]s and %[2]s.%[1]s (of %[3]s), which are one physical table", shard.Table, source.Name, source.Shards[shard.Table]),
				"correct the sources' DSNs or the shards, so that each shard is a table of its own")
		}
	}
	return nil
}

// checkLetterCase refuses a statement that spells a sharded or broadcast table in another
// letter case, unless that name can mean no other table. On a server where
// case matters, DDL always can: it may mean to make one, or to drop one if it exists.
func checkLetterCase(ctx context.Context, call *exec.Call, plan *Plan) error {
	if len(plan.text.OtherCase) == 0 {
		return nil
	}
	settings, err := call.Session.Settings(ctx, 0)
	if err != nil || settings.FoldsNames {
		return err
	}
	for _, name := range plan.text.OtherCase {
		if !plan.needs.commits {
			if taken, err := mayExist(ctx, call, name); err != nil {
				return err
			} else if !taken {
				continue
			}
		}
		return fault.Refuse("tell whether "+name+" means a table of the topology or another, since they differ only in letter case, which matters to this server",
			"spell the name as the topology does; or, if it is another table, rename that with the mysql driver")
	}
	return nil
}

// mayExist reports whether the first source has, or could hide from the
// account, a table of exactly this name that is no shard of the table it is taken for.
func mayExist(ctx context.Context, call *exec.Call, name string) (bool, error) {
	s := sqltext.Scan(name, call.Names)
	if s.Name(0) == call.Names.Database && slices.Contains(call.Layout.Table(s.Name(2)).On(0), s.Name(2)) {
		return false, nil
	}
	_, err := call.Ask(ctx, exec.Target{Statement: backend.Statement{SQL: "SELECT 1 FROM " + name + " LIMIT 0"}}, nil)
	if number := errno.Of(err); number != 0 {
		return number != errno.NoSuchTable && number != errno.BadDB, nil
	}
	return err == nil, err
}
