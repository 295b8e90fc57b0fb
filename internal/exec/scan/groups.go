package scan

import (
	"context"
	"database/sql/driver"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/order"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Grouping describes a SELECT with GROUP BY, each of whose groups lies on one shard.
// Its SQL holds no alias, position or subquery, and each argument is a sqltext.Slot.
type Grouping struct {
	// By and Having are those clauses, less their keywords.
	By, Having sqltext.Expr
	// Order tells all groups apart, on whichever shards they lie.
	Order []GroupKey
	// Unites says that a UNION gives the result columns as they are.
	Unites bool
}

// GroupKey is a sort key of groups, with an exact bound. Unless it is an
// aggregate, all rows of a group are equal in it.
type GroupKey struct {
	order.Key
	SQL       sqltext.Expr
	Aggregate bool
	// Column is set for a bare column of GROUP BY, of a sharded or broadcast table.
	Column *sqlparser.ColName
}

// NewGroupedQuery returns the query for the groups of q, or nil if it would not be Bounded.
func NewGroupedQuery(q *sqltext.Select, s *scope.Scope, g Grouping) *Query {
	query := &Query{
		Select: q, Scope: s, Bounded: true, Grouped: true, shardKey: -1, shown: -1, unites: g.Unites,
		Filter: newFilter(q, s, pieceOf(g.By.Wrap("GROUP BY ", "")), pieceOf(g.Having.Wrap("HAVING ", ""))),
		having: slices.ContainsFunc(g.Order, func(key GroupKey) bool { return key.Aggregate }),
	}
	having := traitsOf(g.Having)
	if !q.Lock.Empty() || query.Filter.traits.Random != "" || having.Random != "" || !traitsOf(g.By).Stable() {
		return nil
	}
	if !having.Stable() {
		query.Filter.traits = having
	}
	for _, key := range g.Order {
		t := query.groupTerm(key)
		if t.zeroIsNull() || !traitsOf(key.SQL).Stable() {
			return nil
		}
		key.Nullable = key.Nullable || t.item == nil || t.item.Optional
		query.terms, query.Order.Keys = append(query.terms, t), append(query.Order.Keys, key.Key)
		query.ordering = append(query.ordering, newTemplate(q, s, t.pieces...))
		// In a sorted branch of a UNION, MySQL 8.4 gives NULL for an expression over an aggregate.
		plain := key.Width() == 1 && key.Helpers(key.SQL)[0].SQL == key.SQL.SQL
		query.unites = query.unites && (t.item != nil || plain || s.Settings.MariaDB)
	}
	query.Stable = query.Filter.Stable()
	query.findShardKey()
	if !query.having {
		query.chooseIndex()
	}
	return query
}

// groupTerm returns the term for a key. Once groups are formed, servers know only
// aggregates and the columns of GROUP BY. Any other key is there its own MIN.
func (q *Query) groupTerm(key GroupKey) (t term) {
	switch {
	case key.Column != nil:
		t = columnTerm(q.Scope.Top.Resolve(key.Column), key.Column.Name.String())
	case key.Aggregate:
		t.pieces = []piece{pieceOf(key.SQL)}
	case q.having:
		t.pieces = []piece{pieceOf(least(key.SQL))}
	default:
		t.pieces, t.least = []piece{pieceOf(key.SQL)}, true
	}
	t.desc = key.Desc
	return t
}

func least(e sqltext.Expr) sqltext.Expr { return e.Wrap("MIN(", ")") }

func pieceOf(e sqltext.Expr) piece { return piece{text: e.SQL, slots: e.Args} }

func traitsOf(e sqltext.Expr) sqltext.Traits {
	text := sqltext.Scan(e.SQL, sqltext.Names{})
	return text.Traits(text.All())
}

// Probed reports whether a far page is located by probes and counts, rather than by
// reading the keys before it. A group's keys are most of its row, so that would spare little.
func (q *Query) Probed() bool { return q.Indexed || q.Grouped }

// Accepted reports whether a server takes the statements that bound and count the scan's
// groups. Servers differ on the names that HAVING and a derived table allow. The first
// time it asks a place, in one round that reads no row.
func (s *Scan) Accepted(ctx context.Context) (bool, error) {
	// Just after a row, the count's bound names every key.
	from := Cut{Key: make([]driver.Value, len(s.terms)), After: true, Shard: s.Places[0].Shard}
	empty := func() exec.Target { return s.target(request{from: from, counts: true}) }
	shape, err := s.Call.ShapeOf(ctx, "counted "+s.Select.SQL, s.Scope, empty)
	return shape != nil, err
}
