package scan

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/merge"
)

// answer is what one statement said of a shard. A shard that is asked again
// gives all of it anew: rows from two snapshots could make a page that never existed.
type answer struct {
	merge.Batch
	// before is the number of its rows before the cut, if counted says so.
	before  uint64
	counted bool
}

func countedBefore(answers []answer) (before uint64) {
	for i := range answers {
		before += answers[i].before
	}
	return before
}

// maxRecounts bounds the rounds in which shards are asked again for a count.
const maxRecounts = 4

// buffered reads into memory. Its rows come in the read's direction.
func (s *Scan) buffered(ctx context.Context, r Read) (*Page, error) {
	asks, answers := s.sparingAsks(r), make([]answer, len(s.Places))
	page := &Page{}
	for round, recounts := s.firstRound(asks), 0; len(round) > 0; {
		if !s.fit(asks) {
			return nil, errTooBig
		}
		header, err := s.gather(ctx, round, answers)
		if err != nil {
			return nil, err
		}
		if page.Header == nil {
			page.Header = header
		}
		if round = uncounted(asks, answers); len(round) > 0 {
			if recounts++; recounts > maxRecounts {
				return nil, ErrUnsettled
			}
			continue
		}
		page.Before = countedBefore(answers)
		at, err := r.at(page.Before)
		if err != nil {
			return nil, err
		}
		need := exec.Sum(at.Skip, at.Take)
		merged, err := mergeAnswers(answers, r.Backward, need)
		if err != nil {
			return nil, err
		}
		skip := min(at.Skip, uint64(len(merged)))
		page.Skipped, page.Rows = merged[:skip], merged[skip:]
		if round = s.firstRound(refills(asks, answers, merged, need)); len(round) == 0 {
			s.noteShares(r, merged)
		}
	}
	return page, nil
}

// firstRound returns what is sent for asks. Unless the rule spreads the rows,
// a shard may well have none past the cut, and is at once asked for that case too.
func (s *Scan) firstRound(asks []ask) []ask {
	round := make([]ask, 0, len(asks))
	for _, a := range asks {
		if a.needsRow() && !s.Spread() {
			round = append(round, a.ifExhausted())
		}
		if a.kind != waiting || a.counts {
			round = append(round, a)
		}
	}
	return round
}

// uncounted returns what to ask of the shards that owe a count.
func uncounted(asks []ask, answers []answer) (round []ask) {
	for _, a := range asks {
		if a.needsRow() && !answers[a.shard].counted {
			round = append(round, a.ifExhausted(), a)
		}
	}
	return round
}

// refills raises the asks of the shards that may have more of the needed rows
// than they gave, and returns them. Unless rows are written meanwhile, once is enough.
func refills(asks []ask, answers []answer, merged []*merge.Row, need uint64) (raised []ask) {
	raise := func(a *ask, limit uint64) {
		if a.raised {
			limit = need
		}
		a.kind, a.limit, a.raised = someRows, roundUp(limit, need), true
		raised = append(raised, *a)
	}
	for i, row := range merged {
		given, left := answers[row.Stream].Rows, need-uint64(i)-1
		if left == 0 || row != &given[len(given)-1] {
			continue
		}
		if a := &asks[slices.IndexFunc(asks, func(a ask) bool { return a.shard == row.Stream })]; uint64(len(given)) == a.limit {
			raise(a, a.limit+left)
		}
	}
	missing := need - uint64(len(merged))
	for i := range asks {
		a := &asks[i]
		if a.kind != waiting || missing == 0 {
			continue
		}
		if !a.backward || !a.counts {
			raise(a, missing)
		} else if has := answers[a.shard].before; has > 0 { // spare the others a second count
			raise(a, missing)
			missing -= min(missing, has)
		}
	}
	return raised
}

// gather replaces the answers of the shards that are asked, and returns the
// columns that the caller sees, if any ask was for rows.
func (s *Scan) gather(ctx context.Context, asks []ask, answers []answer) (exec.Header, error) {
	fan := s.fan(asks)
	first := slices.IndexFunc(asks, func(a ask) bool { return a.kind == someRows })
	var header exec.Header
	var size atomic.Int64
	given, widths := make([]answer, len(asks)), make([]int, len(asks))
	err := s.Call.Gather(ctx, fan, func(i int, rows exec.Rows) (err error) {
		a, answer := asks[i], &given[i]
		if a.kind != someRows {
			answer.before, answer.counted, err = readCount(rows)
			return err
		}
		if widths[i] = s.width(rows, a); i == first {
			header = rows.Columns()[:widths[i]]
		}
		answer.Expect(int(min(a.limit, 128)), len(rows.Names()))
		err = s.keep(s.reader(rows, a, &fan.Targets[i]), &answer.Batch, &size)
		if answer.counted = a.counts && len(answer.Rows) > 0; answer.counted && err == nil {
			answer.before, err = s.countIn(&answer.Rows[0])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, a := range asks {
		// Where a shard had two asks, the one for rows came second.
		if i == 0 || asks[i-1].shard != a.shard || given[i].counted {
			answers[a.shard] = given[i]
		}
	}
	return header, s.sameWidth(fan, asks, widths)
}

// maxBufferedBytes is the size past which even a few rows are streamed.
const maxBufferedBytes = 32 << 20

// keep reads rows into a batch, and adds their bytes to size.
func (s *Scan) keep(reader *merge.Reader, batch *merge.Batch, size *atomic.Int64) error {
	for added := batch.Size; ; {
		row, err := reader.Next()
		if row == nil {
			return err
		}
		if batch.Keep(row); batch.Size-added > 64<<10 {
			if size.Add(batch.Size-added) > min(s.Call.Options.MemoryLimit, maxBufferedBytes) {
				return errTooBig
			}
			added = batch.Size
		}
	}
}

// width returns how many of the columns that a shard gave are the caller's.
func (s *Scan) width(rows exec.Rows, a ask) int {
	width := len(rows.Names()) - s.Order.Width()
	if a.counts {
		width--
	}
	return width
}

func (s *Scan) sameWidth(fan exec.Fan, asks []ask, widths []int) error {
	first := slices.IndexFunc(asks, func(a ask) bool { return a.kind == someRows })
	for i, width := range widths {
		if asks[i].kind == someRows && width != widths[first] {
			s.Call.Catalog.Forget(fan.Targets[i].Logical)
			return fmt.Errorf("shardmysql: shard %s gave %d columns and shard %s gave %d: the table is being altered",
				s.Call.ShardName(&fan.Targets[first]), widths[first], s.Call.ShardName(&fan.Targets[i]), width)
		}
	}
	return nil
}

func mergeAnswers(answers []answer, backward bool, need uint64) ([]*merge.Row, error) {
	streams, total := make([]merge.Stream, len(answers)), 0
	for i := range answers {
		answers[i].Rewind()
		streams[i], total = &answers[i].Batch, total+len(answers[i].Rows)
	}
	merger := merge.New(streams, backward)
	merged := make([]*merge.Row, min(need, uint64(total)))
	for i := range merged {
		var err error
		if merged[i], err = merger.Next(); err != nil {
			return nil, err
		}
	}
	return merged, nil
}
