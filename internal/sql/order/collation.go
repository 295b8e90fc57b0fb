package order

import (
	"bytes"
	"database/sql/driver"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// weights is a way to read a collation's order from WEIGHT_STRING.
//
// That function keeps trailing spaces, though a PAD SPACE collation compares
// as if each string went on with spaces for ever. Where the collation has
// several levels, each is padded by itself. Rather than know every collation
// of every server, the driver has the server sort some awkward strings, and
// takes the first way that gives the same order.
type weights struct {
	levels []level
	// nul, if not nil, is a weight that the server's sort ignores at the end of
	// a string, though its comparisons do not. MariaDB does that under NO PAD.
	nul []byte
}

type level struct {
	// number is 0 for all levels in one.
	number int
	// pad is the weight of a space, or nil for NO PAD.
	pad []byte
}

var probeStrings = []string{
	" ", "", "\t", "a", "a ", "a  ", "a\t", "a \t", "a b", "a  b", "A", "A ", "A\t", "ä", "ä ", "Ä", "á", "áb", "ab", "aB", "Ab",
	"ae", "b", "ß", "ss", "sS", "_", "1", "李", "😀",
}

// calibrated holds the weights of each server version and collation.
var calibrated sync.Map

func weightsOf(s *value.Settings, ask Ask, t value.Type) (*weights, error) {
	name := [2]string{s.Version, t.Collation}
	if known, ok := calibrated.Load(name); ok {
		return known.(*weights), nil //nolint:forcetypeassert // the map holds nothing else
	}
	levels := []int{0}
	if s.MariaDB {
		levels = []int{0, 1, 2, 3}
	}
	sorted, err := sortProbeStrings(ask, t, levels)
	if err != nil {
		return nil, err
	}
	space := sorted[slices.IndexFunc(sorted, func(s sample) bool { return s.space })].weights
	candidates := []*weights{{levels: []level{{0, nil}}}, {levels: []level{{0, space[0]}}}}
	if s.MariaDB {
		candidates[0].nul = make([]byte, len(space[0]))
		// Asked for a level that it lacks, a collation repeats one that it has.
		candidates = append(candidates, &weights{levels: []level{{1, space[1]}, {2, space[2]}, {3, space[3]}}})
	}
	for _, w := range candidates {
		if w.reproduces(sorted) {
			calibrated.Store(name, w)
			return w, nil
		}
	}
	return nil, fault.Refuse("compare text under the collation "+t.Collation+" across shards, since its weights do not give its order",
		"use COLLATE to choose another")
}

type sample struct {
	rank    int64
	space   bool
	weights [][]byte // by level
}

func sortProbeStrings(ask Ask, t value.Type, levels []int) ([]sample, error) {
	var query sqltext.Builder
	query.Text("SELECT CAST(DENSE_RANK() OVER (ORDER BY s) AS SIGNED) AS r, n")
	for _, number := range levels {
		query.Text(", ").Add(weightString(sqltext.Expr{SQL: "s"}, number))
	}
	for i, s := range probeStrings {
		if i == 0 {
			query.Text(" FROM (SELECT 1 AS n, ")
		} else {
			query.Text(" UNION ALL SELECT 0, ")
		}
		query.Text("CONVERT(CONVERT(X'", hex.EncodeToString([]byte(s)), "' USING utf8mb4) USING ", t.Charset, ") COLLATE ", t.Collation, " AS s")
	}
	query.Text(") AS samples ORDER BY r LIMIT 100")
	var sorted []sample
	err := ask(query.Expr().SQL, func(row []driver.Value) error {
		s := sample{space: row[1] == int64(1)}
		s.rank, _ = row[0].(int64)
		for _, v := range row[2:] {
			weight, _ := v.([]byte)
			s.weights = append(s.weights, bytes.Clone(weight))
		}
		sorted = append(sorted, s)
		return nil
	})
	return sorted, err
}

func (w *weights) reproduces(sorted []sample) bool {
	var previous []byte
	for i, s := range sorted {
		var key []byte
		for _, l := range w.levels {
			key = appendWeight(key, s.weights[l.number], l.pad)
		}
		if i > 0 && int64(bytes.Compare(key, previous)) != s.rank-sorted[i-1].rank {
			return false
		}
		previous = key
	}
	return true
}

// sortLength returns how many bytes of weight the server's sort is sure to
// look at, or 0 for all. MySQL cuts only PAD SPACE weights, at max_sort_length
// bytes. MariaDB cuts all text, at worst at a quarter as many characters.
func (w *weights) sortLength(s *value.Settings) int {
	pad := len(w.levels[0].pad)
	switch {
	case s.MariaDB:
		return s.MaxSortLength / 4 * max(pad, 2)
	case pad > 0:
		return s.MaxSortLength - s.MaxSortLength%pad
	}
	return 0
}
