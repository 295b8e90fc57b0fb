package aggregate

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/order"
)

// sorter is the stage for an ORDER BY that the shards cannot give. It holds no
// more than twice the rows that the LIMIT reaches. Ties keep their order.
type sorter struct{ by ranker }

type rankedRow struct {
	values []driver.Value
	rank   order.Rank
}

func (r rankedRow) size() int64 { return exec.Size(r.values) + int64(len(r.rank.Bytes)) + 64 }

func (s *sorter) steps(*execution) []exec.Step {
	return localStep("sort", "sort the groups in memory, and keep those that the LIMIT reaches")
}

func (s *sorter) open(_ context.Context, e *execution, in exec.Rows) (exec.Rows, error) {
	by, reach := s.by, exec.Sum(e.offset, e.count)
	sorted := &exec.Buffer{Header: in.Columns()}
	var rows []rankedRow
	cut := func() (err error) {
		slices.SortStableFunc(rows, func(a, b rankedRow) int {
			order, failure := a.rank.Compare(&b.rank)
			if failure != nil {
				err = failure
			}
			return order
		})
		if uint64(len(rows)) > reach {
			for _, row := range rows[reach:] {
				e.memory.used -= row.size()
			}
			rows = slices.Delete(rows, int(reach), len(rows))
		}
		return err
	}
	err := exec.Each(in, func(values []driver.Value) error {
		rank, err := by.rank(nil, values)
		if err != nil {
			return err
		}
		rows = append(rows, rankedRow{exec.Keep(values), rank})
		if err := e.memory.take(rows[len(rows)-1].size(), "sorting groups"); err != nil || uint64(len(rows)/2) <= max(reach, 16) {
			return err
		}
		return cut()
	})
	if err != nil {
		return nil, err
	}
	if err := cut(); err != nil {
		return nil, err
	}
	for _, row := range rows {
		sorted.Rows = append(sorted.Rows, row.values)
	}
	return sorted, nil
}
