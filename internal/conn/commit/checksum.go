package commit

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// Checksums tell whether snapshots of several sources have each commit whole. A
// commit draws a random number for each pair of its writers, and each of the two
// XORs it into a row of its own within its branch. The numbers of two sources
// cancel out only if both snapshots hold the same commits.

// ChecksumRow is the SQL of a slot's row as Checksums.Add takes it, and
// ChecksumRows the clauses that select a source's.
const (
	ChecksumRow  = "CONCAT(id, detail)"
	ChecksumRows = " FROM " + TableName + " WHERE id > 'x' AND id < 'y' AND version = 3"
)

// A slot's key is "x", its source's scope, a rank and random digits. It sorts after
// every decision, whose inserts therefore never meet a lock on the gap after a slot.
const (
	keyLength   = 32
	scopeLength = 11
)

// sourceID is a random number by which a source is known to its peers. Names
// would not do: topologies that share a database may use them for different ones.
type sourceID uint64

// slot is one of a source's rows of checksums. A commit holds one until it ends,
// so there are as many as commits have run at once.
type slot struct {
	key   string
	owner sourceID
	sums  []peerSum
}

type peerSum struct {
	peer sourceID
	sum  uint64
}

// parseSlot reads a ChecksumRow: after the key, the owner and then each peer
// with its sum, all as 8 bytes.
func parseSlot(row []byte) (slot, error) {
	if len(row) < keyLength+8 || (len(row)-keyLength-8)%16 != 0 {
		return slot{}, fmt.Errorf("shardmysql: the row %q of %s is damaged", row[:min(len(row), keyLength)], TableName)
	}
	s := slot{key: string(row[:keyLength]), owner: sourceID(binary.BigEndian.Uint64(row[keyLength:]))}
	for rest := row[keyLength+8:]; len(rest) > 0; rest = rest[16:] {
		s.sums = append(s.sums, peerSum{sourceID(binary.BigEndian.Uint64(rest)), binary.BigEndian.Uint64(rest[8:])})
	}
	return s, nil
}

// values returns the slot as a row of an INSERT.
func (s *slot) values() string {
	detail := binary.BigEndian.AppendUint64(nil, uint64(s.owner))
	for _, p := range s.sums {
		detail = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(detail, uint64(p.peer)), p.sum)
	}
	return fmt.Sprintf("('%s', 3, 'identity', X'%x')", s.key, detail)
}

func (s *slot) scope() string { return s.key[1 : 1+scopeLength] }

func (s *slot) add(peer sourceID, number uint64) {
	i := slices.IndexFunc(s.sums, func(p peerSum) bool { return p.peer == peer })
	if i < 0 {
		i, s.sums = len(s.sums), append(s.sums, peerSum{peer: peer})
	}
	s.sums[i].sum ^= number
}

// Checksums are the slots in one snapshot of a source.
type Checksums struct {
	Source int
	// Missing says that the source had no table for them.
	Missing bool
	slots   []slot
}

// Add takes a ChecksumRow.
func (s *Checksums) Add(row []byte) error {
	parsed, err := parseSlot(row)
	if err == nil {
		s.slots = append(s.slots, parsed)
	}
	return err
}

// HasChecksums reports whether the source had the table when it was last read.
func (c *Coordinator) HasChecksums(source int) bool { return !c.slots[source].tableless.Load() }

// offerTable is for a reader that has missed the table. It tries once to make it,
// since finding it missing costs every read a round trip. Any failure is harmless.
func (c *Coordinator) offerTable(ctx context.Context, source int) {
	if !c.usesXA() || c.slots[source].offered.Swap(true) {
		return
	}
	_ = c.visit(ctx, source, func(ctx context.Context, conn *backend.Conn) error {
		if replica, err := conn.ReadOnly(ctx); replica || err != nil {
			return err
		}
		err := conn.Do(ctx, createTable)
		c.slots[source].tableless.Store(err != nil)
		return err
	})
}

// ReadChecksums reads a source's slots in the connection's snapshot. Without the
// table there are none, and the read then starts no snapshot.
func (c *Coordinator) ReadChecksums(ctx context.Context, conn *backend.Conn) (*Checksums, error) {
	sums := &Checksums{Source: conn.Source()}
	rows, err := conn.QueryText(ctx, "SELECT "+ChecksumRow+ChecksumRows+" ORDER BY id LIMIT 1000000")
	if sums.Missing = errno.Is(err, errno.NoSuchTable); sums.Missing || err == nil {
		c.slots[sums.Source].tableless.Store(sums.Missing)
	}
	if errno.Is(err, errno.NoSuchTable, errno.TableDefChanged) { // the second: it is newer than the snapshot
		return sums, nil
	}
	for i := 0; i < len(rows) && err == nil; i++ {
		err = sums.Add([]byte(rows[i][0]))
	}
	return sums, c.explainReadError(ctx, conn, err)
}

// latestChecksums is ReadChecksums outside any transaction, at an isolation level.
func (c *Coordinator) latestChecksums(ctx context.Context, source int, level string) (sums *Checksums, err error) {
	err = c.cluster.Reserve(ctx, source, func(conn *backend.Conn) error {
		err := atLevel(ctx, conn, level, func() (err error) {
			sums, err = c.ReadChecksums(ctx, conn)
			return err
		})
		if err == nil && sums.Missing {
			clearLevel(ctx, conn)
		}
		return err
	})
	return sums, err
}

// counts reports whether a slot that a source holds is that source's. It is not
// if the database is, or is a copy of, that of another source. A slot from under
// another name is that of the first source that holds it.
func (c *Coordinator) counts(source int, s *slot, earlier []*Checksums) bool {
	if other, known := c.scopes[s.scope()]; known {
		return other == source
	}
	return !slices.ContainsFunc(earlier, func(sums *Checksums) bool {
		return slices.ContainsFunc(sums.slots, func(held slot) bool { return held.owner == s.owner })
	})
}

// pair is two sources' ids, the lower first.
type pair [2]sourceID

func pairOf(a, b sourceID) pair { return pair{min(a, b), max(a, b)} }

// tear says that two snapshots do not hold the same commits.
type tear struct {
	pair pair
	// sources are those of the pair's ids.
	sources [2]int
	// difference is the XOR of the numbers of the commits that only one holds.
	difference uint64
}

// balance XORs the sums of each pair, and finds each id's source.
func (c *Coordinator) balance(all []*Checksums) (differences map[pair]uint64, homes map[sourceID]int) {
	differences, homes = map[pair]uint64{}, map[sourceID]int{}
	for n, sums := range all {
		for i := range sums.slots {
			if s := &sums.slots[i]; c.counts(sums.Source, s, all[:n]) {
				homes[s.owner] = sums.Source
				for _, p := range s.sums {
					differences[pairOf(s.owner, p.peer)] ^= p.sum
				}
			}
		}
	}
	return differences, homes
}

// Agree reports whether snapshots of different sources have each commit whole.
func (c *Coordinator) Agree(ctx context.Context, all []*Checksums) (bool, error) {
	tears, err := c.tears(ctx, all)
	return len(tears) == 0, err
}

// tears compares snapshots. It does I/O when it first meets an id that none of them has.
func (c *Coordinator) tears(ctx context.Context, all []*Checksums) (tears []tear, err error) {
	differences, homes := c.balance(all)
	for id, source := range homes {
		if held, _ := c.residents.Load(resident{id, source}); held != true {
			c.residents.Store(resident{id, source}, true)
		}
	}
	for p, difference := range differences {
		if difference == 0 {
			continue
		}
		t := tear{pair: p, difference: difference}
		for side, id := range p {
			source, seen := homes[id]
			if !seen {
				if source, err = c.homeOf(ctx, id, all); err != nil {
					return nil, err
				}
			}
			t.sources[side] = source
		}
		if _, excused := c.lost.Load(t); !excused && min(t.sources[0], t.sources[1]) >= 0 {
			tears = append(tears, t)
		}
	}
	slices.SortFunc(tears, func(a, b tear) int { return cmp.Compare(a.difference, b.difference) })
	return tears, nil
}

// resident is an id on a source.
type resident struct {
	id     sourceID
	source int
}

// homeOf returns which of the sources has, or once had, an id that a peer names,
// or -1. An id is stored before any commit names it, so a later read settles that for good.
func (c *Coordinator) homeOf(ctx context.Context, id sourceID, among []*Checksums) (int, error) {
	for _, sums := range among {
		held, known := c.residents.Load(resident{id, sums.Source})
		if !known {
			latest, err := c.latestChecksums(ctx, sums.Source, ReadCommitted)
			if err != nil {
				return 0, err
			}
			_, homes := c.balance([]*Checksums{latest})
			_, found := homes[id]
			held, _ = c.residents.LoadOrStore(resident{id, sums.Source}, found)
		}
		if held == true {
			return sums.Source, nil
		}
	}
	return -1, nil
}
