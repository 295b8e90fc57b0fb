package deadlock

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

const (
	// senior is the age, before its wait, from which a transaction lets a younger
	// one give way first. It has more to lose, and might else never finish.
	senior = time.Second
	// seniorPatience is how much longer it waits: past the next round.
	seniorPatience = beat + tick
	// turnAttempts is how often in a round the turn is asked for. Its holder needs it for a few statements.
	turnAttempts = 5
	turnPause    = 10 * time.Millisecond
)

func (s *stall) seniority(w *wait) time.Duration {
	if w.since.Sub(s.began) >= senior {
		return seniorPatience
	}
	return 0
}

// candidate is a wait that is due to be aborted.
type candidate struct {
	stall *stall
	wait  *wait
}

// due returns the servers of the cycle for which a wait should now be aborted, or nil.
func (r *round) due(v *view, c candidate) (servers []backend.Server, proven bool) {
	if cycle := v.proven(c.stall, c.wait); cycle != nil {
		for _, n := range cycle {
			servers = append(servers, n.server)
		}
		return servers, true
	}
	for _, source := range v.guessed(c.stall, c.wait) {
		servers = append(servers, r.sources[source].server)
	}
	return servers, false
}

// resolve aborts the transactions that are due, and still are in the process's turn.
func (r *round) resolve(ctx context.Context, v *view) {
	var proven, guessed []candidate
	needed := map[backend.Server]bool{}
	for _, s := range r.stalled {
		for _, w := range s.waits {
			servers, sure := r.due(v, candidate{s, w})
			for _, server := range servers {
				needed[server] = true
			}
			if sure {
				proven = append(proven, candidate{s, w})
			} else if servers != nil {
				guessed = append(guessed, candidate{s, w})
			}
		}
	}
	if len(needed) == 0 {
		return
	}
	// The youngest has least to lose. In a queue, the first is the likeliest to be on the cycle.
	slices.SortFunc(proven, func(a, b candidate) int { return b.stall.began.Compare(a.stall.began) })
	slices.SortFunc(guessed, func(a, b candidate) int { return a.wait.since.Compare(b.wait.since) })

	defer r.giveUpTurn(ctx)
	if !r.takeTurn(ctx, needed) {
		return
	}
	v = r.look(ctx)
	for _, c := range slices.Concat(proven, guessed) {
		servers, _ := r.due(v, c)
		inTurn := servers != nil && !slices.ContainsFunc(servers, func(server backend.Server) bool { return !needed[server] })
		if !inTurn || !slices.Contains(r.stalled, c.stall) {
			continue
		}
		// If the wait is over, so is its cycle.
		aborted := c.stall.transaction.abort(c.wait)
		v.forget(c.stall)
		r.stalled = slices.DeleteFunc(r.stalled, func(s *stall) bool { return s == c.stall })
		if aborted {
			for _, b := range c.stall.branches {
				r.pauses[b.source] = time.Now().Add(pause)
			}
		}
	}
}

// takeTurn takes the servers in an order that all processes share.
func (r *round) takeTurn(ctx context.Context, servers map[backend.Server]bool) bool {
	for _, server := range slices.SortedFunc(maps.Keys(servers), func(a, b backend.Server) int { return cmp.Compare(a.Fingerprint, b.Fingerprint) }) {
		p := r.search.posts[server]
		if p == nil {
			return false
		}
		taken, _ := ask(ctx, p, func(ctx context.Context, s *station) (bool, error) {
			for attempt := 1; ; attempt++ {
				raised, err := evaluate(ctx, s.conn, raise, []flag{turnFlag})
				if maps.Copy(s.board, raised); raised[turnFlag] || err != nil || attempt == turnAttempts {
					return raised[turnFlag], err
				}
				time.Sleep(turnPause)
			}
		})
		if !taken {
			return false
		}
	}
	return true
}

// giveUpTurn first takes down the victims' flags on all servers.
func (r *round) giveUpTurn(ctx context.Context) {
	for _, keep := range []bool{true, false} {
		askAll(ctx, r.posts, func(p *post) func(context.Context, *station) (struct{}, error) {
			claims := r.claims(p.server)
			return func(ctx context.Context, s *station) (struct{}, error) {
				if keep && s.board[turnFlag] {
					claims = append(claims, claim{turnFlag})
				}
				return struct{}{}, s.board.show(ctx, s.conn, claims)
			}
		})
	}
}
