package exec

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/commit"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Union says how a fan's targets on one source make one UNION ALL. That has one
// snapshot, and takes one round trip. A further branch can give the source's checksums.
type Union struct {
	// Shape is that of the leading columns.
	*Shape
	// Width is the number of a branch's columns, less its tag.
	Width int
	// Branch returns a target as a SELECT of Width columns and then the tag, with a
	// LIMIT if it has an order. Picks are the places of the target's own columns.
	Branch func(target int, tag string) (branch Target, picks []int)
}

// errUnfit says that a fan's targets must be sent one by one after all.
var errUnfit = errors.New("the statements do not make a UNION")

// maxViewless is how often a fan is sent in a transaction that cannot keep a snapshot.
const maxViewless = 8

// gatherUnited is Gather with one statement for each source. It may read a target again.
func (c *Call) gatherUnited(ctx context.Context, fan Fan, read func(int, Rows) error) error {
	if fan.Unite == nil || c.Feed != nil || len(fan.Targets) == 1 {
		return errUnfit
	}
	union, err := fan.Unite(ctx)
	if union == nil {
		return cmp.Or(err, errUnfit)
	}
	for attempt := 1; ; attempt++ {
		// A view tries again at less cost, and can make commits wait for it.
		viewless := c.viewless(fan) && (attempt == 1 || c.Session.InTransaction() && attempt <= maxViewless)
		err := c.sendUnions(ctx, fan, union, viewless, read)
		if ownFault(err) {
			return errUnfit
		} else if !viewless || !errors.Is(err, commit.ErrTorn) {
			return err
		}
		time.Sleep(time.Duration(attempt-1) * time.Millisecond)
	}
}

func (c *Call) sendUnions(ctx context.Context, fan Fan, union *Union, viewless bool, read func(int, Rows) error) (err error) {
	sources := slices.Compact(slices.Sorted(slices.Values(fan.sources())))
	var lease *session.Lease
	if viewless {
		lease, err = c.Session.Lease(ctx, session.Request{Sources: sources})
	} else {
		lease, err = c.View.Lease(ctx, sources)
	}
	if err != nil {
		return err
	}
	defer lease.Release()
	var sums []*commit.Checksums
	for i := 0; viewless && len(sources) > 1 && i < len(sources); i++ {
		sums = append(sums, &commit.Checksums{Source: sources[i]})
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err = c.eachLane(fan, c.lanes(fan, lease), stop, func(l lane) error {
		u := &united{Union: union, call: c, conn: l.conn, read: read}
		if sums != nil {
			u.sums = sums[slices.Index(sources, l.conn.Source())]
		} else if len(l.targets) == 1 {
			return c.readEach(ctx, fan, l, read)
		}
		return u.gather(ctx, l.targets)
	})
	if err != nil || sums == nil {
		return err
	}
	whole, err := c.Sessions.Coordinator().Agree(ctx, sums)
	if err == nil && !whole {
		return commit.ErrTorn
	}
	return err
}

// united is one source's UNION, whose rows come branch by branch.
type united struct {
	*Union
	call *Call
	conn *backend.Conn
	read func(int, Rows) error
	// sums is nil if the checksums are not wanted.
	sums *commit.Checksums

	rows Rows
	// row is the next that no branch has taken, if ahead is set, and tag is its branch.
	row   []driver.Value
	ahead bool
	tag   int
}

// branch is the rows of one target.
type branch struct {
	Header
	union       *united
	target, tag int
	picks       []int
}

func (u *united) gather(ctx context.Context, targets []int) error {
	coordinator := u.call.Sessions.Coordinator()
	carries := u.sums != nil && coordinator.HasChecksums(u.conn.Source())
	statement, branches, err := u.statement(ctx, targets, carries)
	if err != nil {
		return err
	}
	rows, err := u.call.query(ctx, u.conn, &statement)
	if err != nil {
		return err
	}
	u.rows, u.row = rows, make([]driver.Value, u.Width+1)
	err = u.readBranches(branches)
	if err = cmp.Or(err, rows.Close()); err != nil || u.sums == nil || carries {
		return err
	}
	// A source that still lacks the table has had no part in a commit across sources.
	later, err := coordinator.ReadChecksums(ctx, u.conn)
	if err == nil && !later.Missing {
		return commit.ErrTorn
	}
	return err
}

func (u *united) statement(ctx context.Context, targets []int, checksums bool) (first Target, branches []*branch, err error) {
	var parts []sqltext.Expr
	for tag, target := range targets {
		t, picks := u.Branch(target, strconv.Itoa(tag))
		part, b := sqltext.Expr{SQL: "(" + t.SQL + "\n)", Args: t.Args}, &branch{union: u, target: target, tag: tag, picks: picks}
		// The first branch names the columns.
		at := len(parts)
		if at > 0 && picks[0] < branches[0].picks[0] {
			at = 0
		}
		first, parts, branches = t, slices.Insert(parts, at, part), slices.Insert(branches, at, b)
	}
	if checksums {
		parts = append(parts, sqltext.Plain("(SELECT "+strings.Repeat("NULL, ", u.Width)+commit.ChecksumRow+commit.ChecksumRows+")"))
	}
	all := sqltext.Join(" UNION ALL ", parts...)
	first.SQL, first.Args = all.SQL, all.Args
	settings, err := u.call.Session.Settings(ctx, first.Source)
	if err == nil && (len(all.Args) > sqltext.MaxParams || 2*(int64(len(all.SQL))+Size(all.Args)) > int64(settings.MaxAllowedPacket)) {
		err = errUnfit
	}
	return first, branches, err
}

func (u *united) readBranches(branches []*branch) error {
	columns := slices.Clone(u.rows.Columns())
	fits := len(columns) == u.Width+1
	for i := 0; fits && branches[0].picks[0] == 0 && i < len(u.Header); i++ {
		// With columnsWithAlias, only a shard's own name has the table in front.
		want, got := u.Header[i], columns[i]
		fits, columns[i] = want.Form() == got.Form() && (want.Name == got.Name || strings.HasSuffix(want.Name, "."+got.Name)), want
	}
	for i := 0; fits && i < len(branches); i++ {
		b := branches[i]
		for _, pick := range b.picks {
			b.Header = append(b.Header, columns[pick])
		}
		if err := cmp.Or(u.read(b.target, b), b.Close()); err != nil {
			return err
		}
	}
	if fits {
		if err := u.advance(); err != nil || u.tag == math.MaxInt {
			return err
		}
	}
	u.unfit.Store(true)
	return errUnfit
}

// advance reads up to the next row of a branch. After the last, the tag is math.MaxInt.
func (u *united) advance() (err error) {
	for !u.ahead {
		if err = u.rows.Next(u.row); IsEOF(err) {
			u.ahead, u.tag = true, math.MaxInt
			return nil
		} else if err != nil {
			return err
		}
		switch tag := u.row[u.Width].(type) {
		case int64:
			u.ahead, u.tag = true, int(tag)
		case []byte:
			if u.tag, err = strconv.Atoi(string(tag[:min(len(tag), 8)])); err == nil {
				u.ahead = true
			} else if err = u.sums.Add(tag); err != nil {
				return err
			}
		default:
			return errUnfit
		}
	}
	return nil
}

func (b *branch) Next(dest []driver.Value) error {
	u := b.union
	if err := u.advance(); err != nil || u.tag != b.tag {
		return cmp.Or(err, io.EOF)
	}
	u.ahead = false
	for i, pick := range b.picks[:len(dest)] {
		dest[i] = u.row[pick]
	}
	return nil
}

// Close passes over the branch's remaining rows.
func (b *branch) Close() error {
	for {
		if err := b.Next(nil); IsEOF(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
