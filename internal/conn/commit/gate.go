package commit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// gateLife is the longest that a reader holds up commits, and that a commit waits.
const gateLife = time.Second

// gate is a named lock on each source, by which a reader asks commits across
// sources to pause. It serves progress only: the checksums alone decide.
type gate struct {
	coordinator *Coordinator
	// tried are the branches that may hold their lock, and held those that do.
	tried, held []*Branch
	since       time.Time
}

func (c *Coordinator) gateName(source int) string {
	return "'shardmysql.gate." + c.places[source].database + "'"
}

// close takes the locks that it lacks. Where another reader has one, that will do.
func (g *gate) close(ctx context.Context, branches []*Branch) error {
	if g.tried == nil {
		g.tried, g.since = branches, time.Now()
	}
	for _, b := range branches {
		if slices.Contains(g.held, b) {
			continue
		}
		rows, err := b.Conn.QueryText(ctx, "SELECT GET_LOCK("+g.coordinator.gateName(b.Conn.Source())+", 0) LIMIT 1")
		if err != nil {
			return err
		}
		if rows[0][0] == "1" {
			g.held = append(g.held, b)
		}
	}
	return nil
}

func (g *gate) expired() bool { return g.tried != nil && time.Since(g.since) > gateLife }

func (g *gate) open(ctx context.Context) {
	if g.tried == nil {
		return
	}
	ctx, cancel := g.coordinator.StepContext(ctx)
	defer cancel()
	_ = backend.Each(g.tried, func(b *Branch) error {
		if b.Conn.Do(ctx, "DO RELEASE_LOCK("+g.coordinator.gateName(b.Conn.Source())+")") != nil {
			b.Conn.Discard()
		}
		return nil
	})
	g.tried, g.held = nil, nil
}

// passGate waits until no reader holds the gate of the connection's source, or for gateLife.
func (c *Coordinator) passGate(ctx context.Context, conn *backend.Conn) error {
	err := conn.Do(ctx, fmt.Sprintf("DO IF(GET_LOCK(%[1]s, %[2]g), RELEASE_LOCK(%[1]s), 0)", c.gateName(conn.Source()), gateLife.Seconds()))
	if err != nil {
		conn.Discard() // It may have the lock.
	}
	return err
}
