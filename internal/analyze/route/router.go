// Package route finds the shards that a condition can match, and the shard
// that a new row belongs on.
//
// Both rest on one idea. A constant is not converted to the one key that a
// server would make of it, since that varies with the server, the protocol and
// the index in use. It is converted to a span that holds every such key. A
// condition goes to all shards of the span; a row is placed only if its span
// lies on one shard.
package route

import (
	"database/sql/driver"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/config/rule"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// A Router routes for one table, as it is defined now. It is safe for
// concurrent use.
type Router struct {
	table *layout.Table
	all   Set
	keys  []*key

	// How go-sql-driver sends a time.Time.
	loc          *time.Location
	timeTruncate time.Duration

	// charset is that of the client and the connection; empty if they differ.
	charset    string
	rounding   rounding
	keepsZero  bool // NO_AUTO_VALUE_ON_ZERO
	systemZone string
	lastZone   *atomic.Pointer[namedZone]
}

// A key is one shard key column, with the levels that it chooses.
type key struct {
	column  *schema.Column
	keyType rule.KeyType
	levels  []level

	lowest, highest rule.Int
	step            int64 // between neighbouring values
	binary          bool
	together        bool // keys that compare equal share a shard
}

type level struct {
	*rule.Chooser
	stride int
	// shards holds, for each of the rule's choices, the shards that it leaves.
	shards []Set
}

// New returns the router of a table. One that is not sharded has no keys, and
// def may then be nil. Any source's config will do.
func New(t *layout.Table, def *schema.Table, source *mysql.Config) (*Router, error) {
	r := &Router{table: t, all: make(Set, len(t.Shards)), lastZone: new(atomic.Pointer[namedZone])}
	for i := range r.all {
		r.all[i] = i
	}
	r.readConfig(source)
	for _, name := range t.Keys {
		column := def.Column(name)
		if column == nil {
			return nil, fault.Refuse(fmt.Sprintf("route %s by %s, which is not one of its columns", t.Name, name), "correct the table's key in the topology")
		}
		k, err := r.newKey(column)
		if err != nil {
			return nil, fault.Refuse(fmt.Sprintf("route %s by %s, of type %s", t.Name, column.Name, column.Type), err.Error())
		}
		r.keys = append(r.keys, k)
	}
	return r, nil
}

// readConfig reads the DSN, since Config does not export every option.
func (r *Router) readConfig(source *mysql.Config) {
	r.loc, r.charset = time.UTC, "utf8mb4"
	if source == nil {
		return
	}
	if source.Loc != nil {
		r.loc = source.Loc
	}
	dsn := source.FormatDSN()
	_, query, _ := strings.Cut(dsn[strings.LastIndex(dsn, "/"):], "?")
	params, _ := url.ParseQuery(query)                                 // It keeps every pair that it can read.
	r.timeTruncate, _ = time.ParseDuration(params.Get("timeTruncate")) // Zero if absent.
	if charsets := params.Get("charset"); charsets != "" {
		r.charset, _, _ = strings.Cut(charsets, ",")
	} else if source.Collation != "" {
		r.charset, _, _ = strings.Cut(source.Collation, "_")
	}
}

// For returns a router for sessions with these settings; it costs a small
// copy. A router from New takes the character set from the DSN, and refuses
// every row whose place depends on the other settings, such as a time within
// half a second of a period's end.
func (r *Router) For(s *value.Settings) *Router {
	modes := strings.Split(s.SQLMode, ",")
	copied := *r
	copied.systemZone = s.SystemTimeZone
	copied.keepsZero = slices.Contains(modes, "NO_AUTO_VALUE_ON_ZERO")
	copied.rounding = rounds
	if slices.Contains(modes, "TIME_TRUNCATE_FRACTIONAL") || s.MariaDB && !slices.Contains(modes, "TIME_ROUND_FRACTIONAL") {
		copied.rounding = truncates
	}
	copied.charset = ""
	if s.ClientCharset == s.ConnectionCharset {
		copied.charset = s.ClientCharset
	}
	return &copied
}

func (r *Router) newKey(column *schema.Column) (*key, error) {
	k := &key{column: column, lowest: rule.Lowest, highest: rule.Highest, step: 1, together: true}
	switch lowest, highest, isInteger := integerRange(column); {
	case isInteger:
		k.keyType, k.lowest, k.highest = rule.Integer, lowest, highest
	case column.Type == "date":
		k.keyType, k.step = rule.WallTime, day
	case column.Type == "datetime":
		k.keyType, k.step = rule.WallTime, int64(math.Pow10(6-column.Scale))
	case column.Type == "timestamp":
		k.keyType, k.step = rule.Instant, int64(math.Pow10(6-column.Scale))
	case column.Type == "uuid", (column.Class() == value.Text || column.Class() == value.Binary) && !column.ValueType().Numbered():
		k.keyType, k.binary = rule.Text, column.Class() == value.Binary
	default:
		return nil, fmt.Errorf("a shard key must be an integer, a DECIMAL of up to %d whole digits, a date, a string or a UUID", maxDecimalDigits)
	}
	for _, l := range r.table.Levels {
		if !strings.EqualFold(l.Key, column.Name) {
			continue
		}
		chooser, err := l.Rule.For(k.keyType)
		if err != nil {
			return nil, err
		}
		shards := make([]Set, l.Rule.Shards())
		for _, shard := range r.all {
			choice := shard / l.Stride % len(shards)
			shards[choice] = append(shards[choice], shard)
		}
		k.levels = append(k.levels, level{Chooser: chooser, stride: l.Stride, shards: shards})
		if k.keyType == rule.Text && len(shards) > 1 && !foldsEqualKeys(column, l.Rule.Fold()) {
			k.together = false
		}
	}
	return k, nil
}

// Global reports whether an index is a global unique index: rows that it calls
// equal may belong on different shards. One that includes the primary key says
// no more than that does, and is not.
func (r *Router) Global(index schema.Index, primary []string) bool {
	columns := index.WholeColumns()
	implied := index.Name != "PRIMARY" && len(primary) > 0 && sqltext.ContainsNames(columns, primary)
	return index.Unique && !implied && len(r.all) > 1 && (!sqltext.ContainsNames(columns, r.table.Keys) || !r.EqualKeysTogether())
}

// EqualKeysTogether reports whether keys that their columns call equal always
// lie on one shard. Under most collations, text keys without a fold do not.
func (r *Router) EqualKeysTogether() bool {
	return !slices.ContainsFunc(r.keys, func(k *key) bool { return !k.together })
}

// JoinsLocally reports whether rows of two tables whose keys compare equal
// always lie on shards of the same number and source. Being co-located is not
// enough: 7 equals '07', which hashes otherwise.
func (r *Router) JoinsLocally(other *Router) bool {
	return r.table.Colocated(other.table) && r.EqualKeysTogether() && other.EqualKeysTogether() &&
		slices.EqualFunc(r.keys, other.keys, func(a, b *key) bool {
			return a.keyType == b.keyType && a.column.Collation == b.column.Collation && a.binary == b.binary
		})
}

// From returns the shards that can hold a key at or above (upward), or at or
// below, a value that was read from that key's column. NULL sorts lowest.
func (r *Router) From(keyNumber int, stored driver.Value, upward bool) Set {
	k := r.keys[keyNumber]
	if !upward && k.column.Nullable {
		return r.all
	}
	s, ok := r.spanOf(k, fromArg(stored), direct, "")
	switch {
	case !ok:
		return r.all
	case upward:
		return r.between(k, s.lo, k.highest)
	}
	return r.between(k, k.lowest, s.hi)
}

// spanOf converts a constant for comparison with an integer or a time key.
func (r *Router) spanOf(k *key, c value.Constant, how comparison, zone string) (span, bool) {
	switch k.keyType {
	case rule.Text:
		return span{}, false
	case rule.Integer:
		return k.comparedInteger(c, how)
	default:
		return r.timeSpan(k, c, zone)
	}
}

// between returns the shards that can hold a key from lo to hi, both included.
func (r *Router) between(k *key, lo, hi rule.Int) Set {
	shards := r.all
	for i := range k.levels {
		l := &k.levels[i]
		if lo == hi {
			if choice, err := l.Of(lo); err == nil {
				shards = r.intersect(shards, l.shards[choice])
				continue
			}
		}
		var some union
		if l.Between(lo, hi, func(choice int) { some.addAll(l.shards[choice]) }) {
			shards = r.intersect(shards, some.set(r.all))
		}
	}
	return shards
}

// equalTo returns the shards that can hold a key equal to c.
func (r *Router) equalTo(k *key, c value.Constant, how comparison, zone string) Set {
	if k.keyType != rule.Text {
		if s, ok := r.spanOf(k, c, how, zone); ok {
			return r.between(k, s.lo, s.hi)
		}
		return r.all
	}
	shards := r.all
	if s, ok := r.textOf(k, c); ok && k.together {
		for i := range k.levels {
			if choice, err := k.levels[i].OfText(s); err == nil {
				shards = r.intersect(shards, k.levels[i].shards[choice])
			}
		}
	}
	return shards
}
