package scan

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/exec"
)

// Most queries without a LIMIT give few rows. One that would be streamed in a view
// is first tried as one statement a source, with a cap on each shard's rows.

// shortRows is that cap. Beside more rows, a view's round trips count for little.
const shortRows = 256

// mayBeShort reports whether a read that does not fit in memory is worth that try.
func (s *Scan) mayBeShort(r Read) bool {
	if s.Call.View == nil || s.Call.Feed != nil || !s.unites || r.Counted || s.Call.OneStatement() || s.Fits(r) {
		return false
	}
	// Stream itself unites the others, so that no sort is done twice.
	return s.resumable() || s.putInTurn(r, nil)
}

// short reads all rows from the cut, or fails with errTooBig if a shard reaches the cap.
func (s *Scan) short(ctx context.Context, r Read) (*Page, error) {
	requests, responses := s.fullRequests(r), make([]response, len(s.Places))
	most := uint64(min(shortRows, s.Call.Options.MergeRows/len(requests)))
	for i := range requests {
		requests[i].limit = most
	}
	header, err := s.gather(ctx, requests, responses, true)
	if err != nil {
		return nil, err
	} else if slices.ContainsFunc(responses, func(given response) bool { return uint64(len(given.Rows)) == most }) {
		return nil, errTooBig
	}
	merged, err := mergeResponses(responses, r.Backward, exec.Sum(r.Skip, r.Take))
	skip := min(r.Skip, uint64(len(merged)))
	return &Page{Header: header, Skipped: merged[:skip], Rows: merged[skip:]}, err
}
