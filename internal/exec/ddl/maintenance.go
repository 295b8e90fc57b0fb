package ddl

import (
	"context"
	"database/sql/driver"
	"fmt"
	"reflect"
	"slices"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

// maintenance is ANALYZE, OPTIMIZE, CHECK or REPAIR TABLE. It reports each
// message once a table, however many shards give it.
type maintenance struct {
	*planner
	tables []tableName
}

func (p *planner) maintenance(at int) (exec.Node, error) {
	tables, logical := p.tablesAt(at)
	if !logical {
		return p.asWritten, nil
	}
	return &maintenance{p, tables}, nil
}

func (m *maintenance) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	j, end := begin(call, m.tables...)
	defer end()
	report := &exec.Buffer{}
	for _, name := range m.tables {
		var messages [][]driver.Value
		for _, shard := range name.table.Shards {
			err := j.on(ctx, shard.Source, func(conn *backend.Conn) error {
				rows, err := j.QueryOn(ctx, conn, j.target(shard, m.withTables(m.tables, m.nameOn(name, shard))))
				if err != nil {
					return err
				}
				report.Header = slices.Clone(rows.Columns())
				return exec.Each(rows, func(row []driver.Value) error {
					row = m.logicalRow(j, name, shard, row)
					if !slices.ContainsFunc(messages, func(seen []driver.Value) bool { return reflect.DeepEqual(seen, row) }) {
						messages = append(messages, row)
					}
					return nil
				})
			})
			if err != nil {
				return exec.Result{}, err
			}
		}
		// Callers read the last row as the outcome, so one shard's OK must not follow another's failure.
		if slices.ContainsFunc(messages, isFailure) {
			messages = slices.DeleteFunc(messages, isSuccess)
		}
		report.Rows = append(report.Rows, messages...)
	}
	return exec.Result{Rows: report}, nil
}

// The columns of a report.
const (
	tableColumn = 0
	kindColumn  = 2
	textColumn  = 3
)

func isFailure(row []driver.Value) bool {
	kind := fmt.Sprintf("%s", row[kindColumn])
	return kind == "error" || kind == "Error" || fmt.Sprintf("%s", row[textColumn]) == "Operation failed"
}

func isSuccess(row []driver.Value) bool {
	return fmt.Sprintf("%s %s", row[kindColumn], row[textColumn]) == "status OK"
}

func (m *maintenance) logicalRow(j *job, name tableName, shard layout.Shard, row []driver.Value) []driver.Value {
	row = exec.Keep(row)
	if name.logical {
		row[tableColumn] = []byte(m.env.Names.Database + "." + name.table.Name)
		if text, ok := row[textColumn].([]byte); ok {
			row[textColumn] = []byte(j.names.InMessage(shard.Source, string(text)))
		}
	}
	return row
}

func (m *maintenance) Steps(_ context.Context, call *exec.Call) ([]exec.Step, error) {
	j := newJob(call)
	var targets []exec.Target
	for _, name := range m.tables {
		for _, shard := range name.table.Shards {
			targets = append(targets, j.target(shard, m.withTables(m.tables, m.nameOn(name, shard))))
		}
	}
	return exec.Steps("maintain", exec.FanOut, targets...), nil
}
