package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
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
