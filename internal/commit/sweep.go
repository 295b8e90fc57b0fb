package commit

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
)

const sweepInterval = time.Minute

// decisionRow is a committed decision.
type decisionRow struct {
	source       int
	transaction  string
	participants []participant
}

func (c *Coordinator) requestSweep() {
	select {
	case c.sweepNow <- struct{}{}:
	default:
	}
}

func (c *Coordinator) runSweeper(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.sweepNow:
		case <-time.After(sweepInterval):
		}
		c.sweep(ctx)
	}
}

// sweep deletes the decision rows that their coordinators left behind. A row
// goes only if every participant has answered, after the row was read, that it
// has no branch of that transaction. What fails is left for the next sweep.
func (c *Coordinator) sweep(ctx context.Context) {
	rows := c.readDecisionRows(ctx)
	if len(rows) == 0 {
		return
	}
	prepared := c.preparedByServer(ctx)
	for _, row := range rows {
		needed := slices.ContainsFunc(row.participants, func(p participant) bool {
			branches, answered := prepared[p.Server]
			return !answered || slices.ContainsFunc(branches, func(x xid) bool { return x.transaction == row.transaction })
		})
		if needed {
			continue
		}
		_ = c.visit(ctx, row.source, func(ctx context.Context, conn *backend.Conn) error {
			return readCommitted(ctx, conn, func() error { return deleteDecision(ctx, conn, row.transaction) })
		})
	}
}

func (c *Coordinator) readDecisionRows(ctx context.Context) []decisionRow {
	const query = "SELECT id, detail FROM " + TableName + " WHERE version = 1 AND kind = 'decision' ORDER BY created_at DESC LIMIT 10000"
	var all []decisionRow
	for source := range c.cluster.Len() {
		_ = c.visit(ctx, source, func(ctx context.Context, conn *backend.Conn) error {
			// The level is named since a session that reads uncommitted rows
			// would see a decision whose branches are yet to be prepared.
			return readCommitted(ctx, conn, func() error {
				rows, err := conn.QueryText(ctx, query)
				for _, text := range rows {
					row := decisionRow{source: source, transaction: text[0]}
					if idPattern.MatchString(row.transaction) && json.Unmarshal([]byte(text[1]), &row.participants) == nil {
						all = append(all, row)
					}
				}
				return err
			})
		})
	}
	return all
}

// preparedByServer has an entry for each server that answered.
func (c *Coordinator) preparedByServer(ctx context.Context) map[string][]xid {
	prepared := map[string][]xid{}
	var mu sync.Mutex
	_ = backend.Each(c.endpoints(), func(sources []int) error {
		return c.visit(ctx, sources[0], func(ctx context.Context, conn *backend.Conn) error {
			branches, err := listBranches(ctx, conn)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				prepared[conn.Fingerprint()] = append(prepared[conn.Fingerprint()], branches...)
			}
			return err
		})
	})
	return prepared
}
