package aggregate

import (
	"context"
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/exec"
)

// unique is the stage for DISTINCT over groups. It holds the rank of each row
// that it has passed on.
type unique struct{ by ranker }

func (u *unique) explain(*execution) exec.Step {
	return exec.LocalStep("distinct", exec.FanOut, "drop the groups that repeat an earlier one, in memory")
}

func (u *unique) open(_ context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	return &uniqueRows{Rows: in, by: u.by, seen: seen{memory: &e.memory, work: "DISTINCT over groups"}}, nil
}

type uniqueRows struct {
	exec.Rows
	by     ranker
	seen   seen
	buffer []byte
}

func (u *uniqueRows) Next(dest []driver.Value) error {
	for {
		if err := u.Rows.Next(dest); err != nil {
			return err
		}
		rank, err := u.by.rank(u.buffer, dest)
		if err != nil {
			return err
		}
		u.buffer = rank.Bytes
		if fresh, err := u.seen.add(rank.Bytes); fresh || err != nil {
			return err
		}
	}
}
