package ddl

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/run"
)

func restartSequence(context.Context, *run.Call, *layout.Table, string) error { return nil }
func raiseSequence(context.Context, *run.Call, *layout.Table, string) error   { return nil }
