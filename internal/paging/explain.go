package paging

import (
	"context"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/fetch"
	"github.com/shardmysql/shardmysql/internal/run"
)

// Explain returns what Page would send now. Where the page must first be
// located, it gives the first round of that, and the fetch without its bound.
func (p *Pager) Explain(ctx context.Context, scan *fetch.Scan, w Window) ([]run.Step, error) {
	if cursor := scan.Call.Cursor; cursor != nil && cursor.Token != "" {
		if !scan.Bounded {
			return nil, refuseCursor()
		}
		r, err := p.cursorRead(ctx, scan, w, cursor.Token)
		if err != nil {
			return nil, err
		}
		return fetchSteps(scan, r, run.ByCursor), nil
	}
	s := p.newSearch(scan, w)
	a, locator := approach{technique: run.Plain, from: s.origin(), near: true}, s
	if s.trusts {
		a = s.approach(ctx)
		s.trusts = !a.recount
	}
	exact := s.locates() && !s.trusts && s.Countable()
	if exact {
		locator = s.widened(s.leeway())
		a = locator.approach(ctx)
	}
	var steps []run.Step
	for _, failure := range p.marks.failures(scan.Scope.Tables[0].Table) {
		steps = append(steps, run.LocalStep("warning", a.technique, failure))
	}
	r, direct := s.read(a.from)
	if !a.near || !direct {
		work := fmt.Sprintf("find the key at offset %d, and add it to the fetch as a bound", locator.Offset)
		if exact {
			work += ", with a count of the rows before it"
		}
		steps = append(append(steps, locator.locateSteps(a)...), run.LocalStep("locate", a.technique, work))
		r = fetch.Read{From: fetch.Start, Skip: w.Offset - locator.Offset, Take: w.Size}
	} else if exact && !a.from.atStart() {
		r = s.countedRead(a.from, s.leeway())
	}
	return append(steps, fetchSteps(scan, r, a.technique)...), nil
}

func (s *search) locateSteps(a approach) []run.Step {
	switch {
	case a.near || !s.Indexed:
		return run.Steps("keys", a.technique, s.Targets(s.keysRead(a.from))...)
	case a.technique != run.ShardMarks:
		probes, _ := s.newStepper(a.from).probes()
		return run.Steps("probe", a.technique, s.ProbeTargets(probes)...)
	case s.wantsEdges(a.tally):
		return run.Steps("edges", a.technique, s.ProbeTargets(s.edgeProbes())...)
	}
	shards, _ := s.ShardsInOrder()
	walk := &shardWalk{search: s, marks: s.knownMarks(shards, a.tally), inside: s.Offset}
	if walk.pass(); len(walk.marks) == 0 {
		return nil
	}
	return run.Steps("probe", a.technique, s.ProbeTargets(walk.probes())...)
}

func fetchSteps(scan *fetch.Scan, r fetch.Read, technique run.Technique) []run.Step {
	work := "all rows"
	if r.Counted {
		work = fmt.Sprintf("add the counts, skip to offset %d and take %d", r.Offset, r.Take)
	} else if r.Take != run.NoLimit {
		work = fmt.Sprintf("skip %d rows and take %d", r.Skip, r.Take)
	}
	if r.Backward {
		work += ", in the flipped order"
	}
	return append(run.Steps("fetch", technique, scan.Targets(r)...), run.LocalStep("merge", technique, work))
}
