package main

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

var binlogFlags = []string{"--log-bin=binlog", "--server-id=1", "--binlog-format=ROW", "--sync-binlog=0"}

// binlogStage is [insertStage] on a server with a binary log.
var binlogStage = &stage{enter: enterBinlog, measure: (*suite).measureBinlog}

func enterBinlog(ctx context.Context, s *suite, sc *scene) error {
	server := s.server
	var logs bool
	if err := server.Root.QueryRowContext(ctx, "SELECT @@log_bin").Scan(&logs); err != nil {
		return err
	}
	if !logs {
		var err error
		if server, err = testserver.Start(ctx, binlogFlags...); err != nil {
			sc.missing = "no server with a binary log could be started: " + err.Error()
			return ctx.Err()
		}
		sc.addr = ""
		sc.onLeaving(server.Close)
	}
	return s.fillCopies(ctx, sc, server)
}

// measureBinlog takes no times. It notes by how much each contender's inserts make the log grow.
func (s *suite) measureBinlog(ctx context.Context, sc *scene, o *outcome) error {
	kinds := []struct{ statements, size int }{{s.saturatingRows(), 1}, {min(max(s.rows/10/insertBatch, 1), 100), insertBatch}}
	figures := make([][]string, len(kinds))
	for k, kind := range kinds {
		for _, l := range o.lanes {
			before, err := binlogBytes(ctx, sc.fixture.Server.Root)
			if err != nil {
				return err
			}
			got, err := insertMany(ctx, &l.con, (k+1)*idRange, kind.statements, kind.size, saturatingWriters)
			if err == nil {
				err = sc.awaitSealed(ctx)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", l.name, err)
			}
			after, err := binlogBytes(ctx, sc.fixture.Server.Root)
			if err != nil {
				return err
			}
			figures[k] = append(figures[k], fmt.Sprint(l.name, " ", (after-before)/got.rows))
		}
	}
	i, err := sc.checkCopies(ctx, o)
	for k, kind := range kinds {
		o.note("bytes a row in %s-row inserts: %s. %s", testkit.Thousands(kind.size), strings.Join(figures[k], ", "), i.pruningNote())
	}
	return err
}

func binlogBytes(ctx context.Context, root *sql.DB) (sum int64, err error) {
	rows, err := root.QueryContext(ctx, "SHOW BINARY LOGS")
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return 0, err
	}
	for rows.Next() {
		var size int64
		// MariaDB has no third column.
		if err := rows.Scan([]any{new(string), &size, new(string)}[:len(columns)]...); err != nil {
			return 0, err
		}
		sum += size
	}
	return sum, rows.Err()
}
