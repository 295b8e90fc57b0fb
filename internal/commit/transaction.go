package commit

import (
	"context"
	"errors"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
)

// ReadOnly is the access mode of a transaction that cannot write.
const ReadOnly = "READ ONLY"

// Transaction is a transaction on any number of sources.
type Transaction struct {
	coordinator       *Coordinator
	isolation, access string
	branches          []*Branch
}

// Branch is a transaction's part on one source.
type Branch struct {
	Conn *backend.Conn
	// Wrote is set by the caller before a statement that may change data.
	Wrote bool
}

// Begin returns a transaction that has touched no source.
func (c *Coordinator) Begin(isolation, access string) *Transaction {
	return &Transaction{coordinator: c, isolation: isolation, access: access}
}

// Join begins the transaction on all of the connections, or on none.
func (t *Transaction) Join(ctx context.Context, conns []*backend.Conn) ([]*Branch, error) {
	var joined []*Branch
	for _, conn := range conns {
		var err error
		if t.isolation != "" {
			err = conn.Do(ctx, "SET TRANSACTION ISOLATION LEVEL "+t.isolation)
		}
		if err = errors.Join(err, conn.Do(ctx, "START TRANSACTION "+t.access)); err != nil {
			for _, conn := range conns {
				conn.Discard()
			}
			return nil, err
		}
		joined = append(joined, &Branch{Conn: conn})
	}
	t.branches = append(t.branches, joined...)
	return joined, nil
}

// Commit commits a transaction that wrote to one source at most.
func (t *Transaction) Commit(ctx context.Context) error {
	writers := 0
	for _, b := range t.branches {
		if b.Wrote {
			writers++
		}
	}
	if writers > 1 {
		t.Rollback(ctx)
		return fault.Refuse("commit writes to several sources", "write to one source at a time")
	}
	for _, b := range t.branches {
		if err := b.Conn.Do(ctx, "COMMIT"); err != nil {
			t.Rollback(ctx)
			return err
		}
	}
	return nil
}

// Rollback rolls back on every source.
func (t *Transaction) Rollback(ctx context.Context) {
	ctx, cancel := t.coordinator.StepContext(ctx)
	defer cancel()
	for _, b := range t.branches {
		if b.Conn.Do(ctx, "ROLLBACK") != nil {
			b.Conn.Discard()
		}
	}
}
