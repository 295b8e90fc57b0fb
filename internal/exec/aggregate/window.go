package aggregate

import (
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/exec"
)

// window is the stage that applies LIMIT.
type window struct{}

func (window) explain(e *execution) exec.Step {
	if e.count == exec.NoLimit && e.offset == 0 {
		return exec.LocalStep("limit", exec.FanOut, "take all rows, in order")
	}
	return exec.LocalStep("limit", exec.FanOut, fmt.Sprintf("skip %d rows and take %d, in order", e.offset, e.count))
}

func (window) open(_ context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	return &windowRows{Rows: in, skip: e.offset, take: e.count}, nil
}

type windowRows struct {
	exec.Rows
	skip, take uint64
}

func (w *windowRows) Next(dest []driver.Value) error {
	if w.take == 0 {
		return end(w.Rows)
	}
	for ; w.skip > 0; w.skip-- {
		if err := w.Rows.Next(dest); err != nil {
			return err
		}
	}
	w.take--
	return w.Rows.Next(dest)
}
