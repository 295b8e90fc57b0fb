package introspect

import (
	"bytes"
	"context"
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// withoutOwn is a SHOW of triggers or routines, less the driver's own.
type withoutOwn struct {
	exec.Node
	// name is the number of the column that names them.
	name int
}

func (w *withoutOwn) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	result, err := w.Node.Run(ctx, call)
	if err == nil && result.Rows != nil {
		result.Rows = &othersRows{result.Rows, w.name}
	}
	return result, err
}

type othersRows struct {
	exec.Rows
	name int
}

func (r *othersRows) Next(dest []driver.Value) error {
	for {
		if err := r.Rows.Next(dest); err != nil {
			return err
		}
		if name, _ := dest[r.name].([]byte); !bytes.HasPrefix(name, []byte(schema.OwnPrefix)) {
			return nil
		}
	}
}
