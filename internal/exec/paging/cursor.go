package paging

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/fault"
)

func queryOf(sc *scan.Scan) string {
	identity := sc.Identity()
	return string(identity[:8])
}

// cursorRead returns the read for a token. It takes one row more than the
// page, to learn whether another page follows.
func (p *Pager) cursorRead(ctx context.Context, sc *scan.Scan, w Window, text string) (scan.Read, error) {
	t, err := p.openToken(ctx, sc, text)
	switch {
	case err != nil:
		return scan.Read{}, err
	case t.query != queryOf(sc):
		return scan.Read{}, &fault.CursorError{Reason: "belongs to another query: its table, filter, arguments or order differ"}
	case !sc.Order.Bounds(t.from.Key):
		return scan.Read{}, &fault.CursorError{Reason: errDamaged.Error()}
	}
	return scan.Read{From: t.from, Backward: t.backward, Take: exec.Sum(w.Size, 1)}, nil
}

func refuseCursor() error {
	return fault.Refuse("page this query by a cursor, since its order has no exact key bound",
		"give its tables primary keys, sort by columns with values shorter than max_sort_length and no zero dates, and leave out HAVING, locks, RAND() and sorting by the clock")
}

// cursorPage reads the page at a cursor, and gives it the tokens of both neighbours.
func (p *Pager) cursorPage(ctx context.Context, sc *scan.Scan, w Window, cursor *exec.Cursor) (exec.Rows, error) {
	if !sc.Bounded {
		return nil, refuseCursor()
	}
	page, r, err := p.readAtCursor(ctx, sc, w, cursor.Token)
	if err != nil {
		return nil, err
	}
	more := uint64(len(page.Rows)) > w.Size
	if more && w.Size == 0 && cursor.Token == "" {
		var ok bool // With no row to stand beside, the tokens stand before the next.
		if r.From, ok = sc.CutAt(page.Rows[0], false); !ok {
			return nil, refuseCursor()
		}
	}
	if more && r.Backward {
		page.Rows = page.Rows[1:]
	} else if more {
		page.Rows = page.Rows[:w.Size]
	}
	query := queryOf(sc)
	// beside returns the token that leads on from the page in one direction.
	beside := func(backward bool, edge int) (string, error) {
		t := token{query: query, backward: backward, from: r.From}
		switch {
		case backward == r.Backward && !more, backward && cursor.Token == "" && w.Offset == 0:
			return "", nil
		case len(page.Rows) == 0 && cursor.Token == "" && !more:
			return "", nil
		case len(page.Rows) > 0:
			var ok bool
			if t.from, ok = sc.CutAt(page.Rows[edge], !backward); !ok {
				return "", refuseCursor()
			}
		}
		return p.sealToken(ctx, sc, t)
	}
	if cursor.Next, err = beside(false, len(page.Rows)-1); err != nil {
		return nil, err
	}
	if cursor.Previous, err = beside(true, 0); err != nil {
		return nil, err
	}
	return page, nil
}

// readAtCursor reads a page and the row beyond it: from the token if there is
// one, and else from the window's offset.
func (p *Pager) readAtCursor(ctx context.Context, sc *scan.Scan, w Window, text string) (page *scan.Page, r scan.Read, err error) {
	if text != "" {
		sc.Call.Cost.Technique = exec.ByCursor
		if r, err = p.cursorRead(ctx, sc, w, text); err == nil {
			page, err = sc.Page(ctx, r)
		}
		return page, r, err
	}
	page, err = p.pageInMemory(ctx, sc, Window{Offset: w.Offset, Size: exec.Sum(w.Size, 1)})
	return page, r, err
}
