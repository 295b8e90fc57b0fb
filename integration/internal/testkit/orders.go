package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

// EnvKeep names a variable that, when not empty, makes [Orders] keep its tables
// on the server of SHARDMYSQL_TEST_DSN, so that later runs need not load them.
const EnvKeep = "SHARDMYSQL_TEST_KEEP"

// OrdersSpec describes a large table, orders:
//
//	id          1 to Rows; the primary and shard key
//	user_id     one of 50,000
//	created_at  indexed; rises with id, with jitter and ties (see [OrderTime])
//	deleted_at  indexed; NULL in 19 rows of 20
//	amount, status, note
type OrdersSpec struct {
	// Rows is 1,000,000 by default.
	Rows int
	// Shards is 8 by default. They lie on at most 8 sources.
	Shards int
	// Skewed shards by range, from half of the rows down to a thousandth,
	// where the default is mod.
	Skewed bool
	// Keep leaves the tables on the server, in databases named
	// shardmysql_kept_*, and uses those that an earlier run left.
	Keep bool
	// Progress, if not nil, is told how much of the loading is done.
	Progress func(done, total int)
}

func (o OrdersSpec) withDefaults() OrdersSpec {
	o.Rows, o.Shards = cmp.Or(o.Rows, 1_000_000), cmp.Or(o.Shards, 8)
	return o
}

// OrderTime returns the earliest created_at of the order with an id, or of
// any later one. There are two orders a minute, so a million span 347 days.
func OrderTime(id int) time.Time {
	return time.Date(2024, 1, 1, 0, id/2, 0, 0, time.UTC)
}

// Orders returns a read-only fixture of orders, built once a test binary.
// Fixtures with the same number of rows share their oracle.
func Orders(tb testing.TB, spec OrdersSpec) *Fixture {
	tb.Helper()
	spec = spec.withDefaults()
	spec.Keep = spec.Keep || os.Getenv(EnvKeep) != ""
	key := fmt.Sprint("orders", spec.Rows, spec.Shards, spec.Skewed)
	return once(tb, key, func(ctx context.Context, server *testserver.Server) (*Fixture, error) {
		return BuildOrders(ctx, server, spec)
	})
}

// FreshOrders builds a fixture of orders for one test, which may write to it.
func FreshOrders(tb testing.TB, spec OrdersSpec) *Fixture {
	tb.Helper()
	f, err := buildOrders(tb.Context(), testserver.Shared(tb), spec, testserver.UniqueName(), (*Fixture).dropOnClose)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, f.Close()) })
	return f
}

// keptPrefix changes whenever the table or its rows do.
const keptPrefix = "shardmysql_kept_v1"

var processPrefix = testserver.UniqueName()

// BuildOrders is [Orders] for programs. The caller closes the fixture; the
// tables go when the server is closed.
func BuildOrders(ctx context.Context, server *testserver.Server, spec OrdersSpec) (*Fixture, error) {
	if spec.Keep {
		return buildOrders(ctx, server, spec, keptPrefix, func(*Fixture, string) {})
	}
	return buildOrders(ctx, server, spec, processPrefix, func(_ *Fixture, database string) {
		server.OnClose(func() error { return server.DropDatabase(context.Background(), database) })
	})
}

func buildOrders(ctx context.Context, server *testserver.Server, o OrdersSpec, prefix string,
	dropLater func(f *Fixture, database string),
) (*Fixture, error) {
	o = o.withDefaults()
	if o.Shards < 2 || o.Rows < o.Shards {
		return nil, fmt.Errorf("cannot put %d orders on %d shards: use at least 2 shards and a row for each", o.Rows, o.Shards)
	}
	prefix = fmt.Sprintf("%s_%d", prefix, o.Rows)
	f, err := newFixture(ctx, server, o.Empty(), prefix+"_oracle", fmt.Sprintf("%s_%s%d", prefix, o.rule(), o.Shards))
	if err != nil {
		return nil, err
	}
	for _, database := range append([]string{f.Oracle}, f.Sources...) {
		dropLater(f, database)
	}
	if err := (&ordersLoader{Fixture: f, orders: o}).load(ctx); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (o OrdersSpec) rule() string {
	if o.Skewed {
		return "range"
	}
	return "mod"
}

// Topology returns the [Spec.Topology] of the orders, with rank marks
// declared for each of the given orders, such as "created_at DESC, id DESC".
func (o OrdersSpec) Topology(marks ...string) string {
	o = o.withDefaults()
	shards := make([]string, o.Shards)
	for shard := range shards {
		shards[shard] = fmt.Sprintf("%s.orders_%d", SourceName(shard%o.sources()), shard)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "tables:\n  orders:\n    key: id\n    rule: %s\n    shards: [%s]\n", o.rule(), strings.Join(shards, ", "))
	if o.Skewed {
		fmt.Fprintf(&text, "    bounds: [%s]\n", joinInts(o.bounds()))
	}
	if len(marks) > 0 {
		text.WriteString("    marks:\n")
	}
	for _, order := range marks {
		fmt.Fprintf(&text, "      - order: %q\n", order)
	}
	return text.String()
}

// OrdersJournal is the line of topology that gives the orders a journal.
const OrdersJournal = "journal: [created_at, status]"

// JournaledTopology is [OrdersSpec.Topology] with [OrdersJournal].
func (o OrdersSpec) JournaledTopology(marks ...string) string {
	return o.Topology(marks...) + "    " + OrdersJournal + "\n"
}

func (o OrdersSpec) sources() int { return min(o.Shards, 8) }

// Empty describes the same table and shards with no rows in them.
func (o OrdersSpec) Empty() Spec {
	o = o.withDefaults()
	place := Mod("id", o.Shards)
	if o.Skewed {
		place = Range("id", o.bounds()...)
	}
	return Spec{
		Sources:  o.sources(),
		Setup:    "CREATE TABLE orders " + ordersColumns + "; ALTER TABLE orders " + ordersIndexes,
		Topology: o.Topology(),
		Place:    map[string]string{"orders": place},
	}
}

// bounds gives the first shard half of the rows. The others shrink by a
// constant ratio, found by bisection, down to a thousandth.
func (o OrdersSpec) bounds() []int {
	const first, last = 0.5, 0.001
	share := func(shard int, ratio float64) float64 { return last * math.Pow(ratio, float64(o.Shards-1-shard)) }
	low, high := 0.0, 1/last
	for range 64 {
		ratio, sum := (low+high)/2, first
		for shard := 1; shard < o.Shards; shard++ {
			sum += share(shard, ratio)
		}
		if sum > 1 {
			high = ratio
		} else {
			low = ratio
		}
	}
	bounds := make([]int, o.Shards-1)
	before, bound := first, 1
	for i := range bounds {
		bound = max(bound+1, int(math.Round(before*float64(o.Rows)))+1)
		bounds[i] = bound
		before += share(i+1, low)
	}
	return bounds
}
