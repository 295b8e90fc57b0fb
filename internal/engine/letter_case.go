package engine

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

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
