package commit

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// leave notes a branch that may stay prepared after its transaction has ended.
// Recovery forgets it once its server no longer lists it.
func (c *Coordinator) leave(b *Branch) {
	if b.state == prepared {
		c.leftovers.Store(b.xid, b.Conn.Source())
	}
}

func (r *Recoverer) leftBehind() []xid {
	var found []xid
	for x, source := range r.leftovers.Range {
		if slices.Contains(r.sources, source.(int)) {
			found = append(found, x.(xid))
		}
	}
	return found
}

// settleLeftovers is recovery's last turn. A program that ends soon after a
// fault would otherwise leave rows locked until another one starts.
func (c *Coordinator) settleLeftovers() {
	ctx, cancel := context.WithTimeout(context.Background(), c.SettleTimeout)
	defer cancel()
	_ = backend.Each(c.Recoverers(), func(r *Recoverer) error {
		var orphans []*orphan
		for _, x := range r.leftBehind() {
			c.leftovers.Delete(x)
			orphans = append(orphans, &orphan{xid: x})
		}
		for {
			orphans = slices.DeleteFunc(orphans, func(branch *orphan) bool {
				finished, err := r.recover(ctx, branch)
				return finished || unreachable(err)
			})
			if len(orphans) == 0 || !sleep(ctx, settlePause) {
				return nil
			}
		}
	})
}
