package dml

import (
	"context"
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Where rows with the values of a key lie is asked outside the transaction, so that it
// starts no snapshot and locks no gap. The answer is a hint: only the locks prove it.

// maxHinted is the most rows that are followed by a key.
const maxHinted = 100

// maxPolling bounds the pauses of a statement that keeps out of a row's queue. Whoever waits there
// for a row that leaves gets a lock on its empty place, and so keeps it from coming back.
const maxPolling = 250 * time.Millisecond

// listedKey is the conditions of a WHERE that list values for the first columns of an index.
type listedKey struct {
	*followed
	text       *sqltext.Statement
	index      schema.Index
	conditions []listedColumn
	// most is how many rows a unique index can have with those values. It is 0 for any other.
	most int
}

// listedColumn is column = value, or column IN (values).
type listedColumn struct {
	span   sqltext.Span
	column *schema.Column
	values int
}

// findKey returns the key that leaves the fewest rows, or nil. Its rows will be locked, so it
// must be one whose rows a server would lock too: a unique one, or all of WHERE.
func (f *Follower) findKey(block *scope.Block) (best *listedKey) {
	pieces := f.text.Conjuncts(f.clauses.Where)
	for _, it := range f.items {
		listed := map[*schema.Column]listedColumn{}
		for _, piece := range pieces {
			if c, ok := it.listed(f.text, block, piece); ok {
				listed[c.column] = c
			}
		}
		for _, index := range it.Def.Indexes {
			key := &listedKey{followed: it, text: f.text, index: index, most: 1}
			for _, name := range index.WholeColumns() {
				c, ok := listed[it.Def.Column(name)]
				if !ok {
					break
				}
				key.conditions, key.most = append(key.conditions, c), min(key.most*c.values, maxHinted+1)
			}
			if !index.Unique || len(key.conditions) < len(index.Parts) {
				key.most = 0
			}
			switch {
			case len(key.conditions) == 0, !index.Visible, key.most > maxHinted, key.most != 1 && f.limit != nil:
			case key.most == 0 && (f.joins || len(key.conditions) < len(pieces) || it.isKey(key.conditions[0].column)):
			case best == nil, key.most > 0 && (best.most == 0 || key.most < best.most):
				best = key
			}
		}
	}
	return best
}

// listed reads a condition that compares a column with constants which an index can look up.
func (it *followed) listed(text *sqltext.Statement, block *scope.Block, piece sqltext.Span) (c listedColumn, ok bool) {
	e, _ := text.ParseExpr(piece) // what does not parse is no comparison
	comparison, ok := e.(*sqlparser.ComparisonExpr)
	if !ok {
		return c, false
	}
	left, right := comparison.Left, comparison.Right
	if isConstant(left) {
		left, right = right, left
	}
	values, isList := right.(sqlparser.ValTuple)
	if !isList {
		values = sqlparser.ValTuple{right}
	}
	item, column := block.Column(left)
	if item != it.item || column == nil || comparison.Operator != sqlparser.EqualOp && comparison.Operator != sqlparser.InOp {
		return c, false
	}
	return listedColumn{piece, column, len(values)}, !slices.ContainsFunc(values, func(value sqlparser.Expr) bool {
		literal, isLiteral := value.(*sqlparser.Literal)
		return !isConstant(value) || holdsStrings(column) && isLiteral && (literal.Type == sqlparser.IntVal || literal.Type == sqlparser.DecimalVal || literal.Type == sqlparser.FloatVal)
	})
}

// holdsStrings reports whether many values of a column can equal one number.
func holdsStrings(column *schema.Column) bool {
	return formOf(column) == textForm || formOf(column) == bytesForm
}

// serves reports whether a call follows its rows by the key, which may be nil.
func (k *listedKey) serves(call *exec.Call, gapless bool) bool {
	return k != nil && (k.most > 0 || !gapless) && !slices.ContainsFunc(k.conditions, func(c listedColumn) bool {
		return slices.ContainsFunc(call.Args[k.text.ParamsBefore(c.span.From):k.text.ParamsBefore(c.span.To)], func(arg driver.Value) bool {
			switch arg.(type) {
			case string, []byte:
				return false
			case sqltext.Fill:
				return true
			}
			return holdsStrings(c.column)
		})
	})
}

// condition returns the conditions, for a shard.
func (k *listedKey) condition(call *exec.Call, shard int) sqltext.Expr {
	in := k.binding(call, shard)
	return sqltext.Join(" AND ", mapped(k.conditions, func(c listedColumn) sqltext.Expr { return k.text.Render(c.span, in) })...)
}

// lockListed locks the rows that have the key, as far as it finds them. If no other row
// can have it, it returns their places.
func (k *listedKey) lockListed(ctx context.Context, call *exec.Call, places []scope.Place, gapless bool, search *search) (homes []scope.Place, err error) {
	if !k.serves(call, gapless) || search.exhausted() {
		return nil, nil
	}
	// A dirty read shows a row that is being committed on its new shard, or that this
	// transaction has put there. The other shows one that is between its shards.
	dirty := search.failures > 0
	h := k.locate(ctx, call, places, dirty)
	for reads := 1; h != nil && (reads == 1 && h.rows() < k.most || reads < 3 && h.rows() == 0); reads++ {
		dirty = !dirty
		if other := k.locate(ctx, call, places, dirty); other.rows() > h.rows() {
			h = other
		}
	}
	complete := k.most > 0 && h.rows() == k.most
	if h.rows() == 0 || h.rows() > maxHinted || gapless && !complete {
		return nil, nil
	}
	for _, place := range inLockOrder(places) {
		shard := k.shardAt(place)
		if len(h[shard]) == 0 {
			continue
		}
		e := k.condition(call, shard)
		if k.most != 1 || k.index.Name != "PRIMARY" {
			e = sqltext.Join(" AND ", e, k.among(h[shard]))
		}
		lock := k.lock
		polls := search.keepsLocks[place.Source] && search.polled < maxPolling && !strings.Contains(strings.ToUpper(lock), "WAIT")
		if polls {
			lock += " NOWAIT"
		}
		locked, err := read(ctx, unfed(call), k.ownTarget(call, shard, e.Wrap("SELECT 1"+k.byPrimaryKey(shard), noLimit+lock)))
		if polls && errors.Is(asLockBusy(err), errLockBusy) {
			pause := time.Millisecond + rand.N(time.Millisecond+search.polled/8)
			time.Sleep(pause)
			search.polled += pause
			return nil, errRowLeft
		} else if err != nil {
			return nil, err
		}
		if len(locked) != len(h[shard]) {
			return nil, search.fail(h)
		}
		homes = append(homes, place)
	}
	if !complete {
		return nil, nil
	}
	return homes, nil
}

// locate returns nil if a source does not answer. The statement itself will say why.
func (k *listedKey) locate(ctx context.Context, call *exec.Call, places []scope.Place, dirty bool) hint {
	p := probeEach(mapped(places, k.shardAt), func(shard int) sqltext.Expr {
		return k.condition(call, shard).Wrap("SELECT "+digitsOf(strconv.Itoa(shard))+", "+k.primaryKey()+k.from(shard)+" WHERE ", " LIMIT "+strconv.Itoa(maxHinted+1))
	})
	var mu sync.Mutex
	h := hint{}
	keep := func(values []driver.Value) error {
		key, err := tuple(k.primary, values[1:])
		mu.Lock()
		defer mu.Unlock()
		shard := int(wholeNumber(values[0]))
		h[shard] = append(h[shard], key.SQL)
		return err
	}
	read := p.read
	if dirty {
		read = p.readDirty
	}
	if read(ctx, unfed(call), k.table, keep) != nil {
		return nil
	}
	return h
}
