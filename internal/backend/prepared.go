package backend

import (
	"database/sql/driver"
	"encoding/json"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Bounds of one connection's prepared statements. All connections to a server
// together keep at most a quarter of its max_prepared_stmt_count.
const (
	maxStatements     = 128
	maxStatementBytes = 256 << 10
)

// statementKey includes the kinds of the arguments. MySQL types a statement's
// parameters by the values it is run with and keeps those types, so a statement
// run with other kinds would not compare or round as a fresh one does.
type statementKey struct {
	sql   string
	kinds uint64 // a hash
}

type statementCache struct {
	lru         *simplelru.LRU[statementKey, driver.Stmt]
	bytes       int
	definitions uint64 // Cluster.definitions when the statements were prepared

	running  statementKey // the cached statement in use, if any
	uncached driver.Stmt  // the statement in use, if it is to be closed after it
}

// prepare returns the prepared form of s, which is valid until finishStatement.
func (c *Conn) prepare(s Statement) (driver.Stmt, error) {
	cache := &c.statements
	if cache.lru == nil {
		cache.lru, _ = simplelru.NewLRU(maxStatements, c.closeStatement) // It fails for a size below one only.
	}
	if now := c.cluster.definitions.Load(); now != cache.definitions {
		c.dropStatements()
		cache.definitions = now
	}
	key := statementKey{sql: s.SQL, kinds: hashKinds(s.Args)}
	if stmt, ok := cache.lru.Get(key); ok {
		cache.running = key
		return stmt, nil
	}

	stmt, err := c.wire.Prepare(s.SQL)
	if ErrorNumber(err) == errTooManyPrepared && cache.lru.Len() > 0 {
		c.dropStatements()
		stmt, err = c.wire.Prepare(s.SQL)
	}
	if err != nil {
		return nil, err
	}
	if c.makeRoom(len(s.SQL)) {
		cache.lru.Add(key, stmt)
		cache.running = key
	} else {
		cache.uncached = stmt
	}
	return stmt, nil
}

// makeRoom counts a statement of the given size, if it can be cached.
func (c *Conn) makeRoom(size int) bool {
	cache, s := &c.statements, c.server
	if size > maxStatementBytes/8 {
		return false
	}
	for cache.bytes+size > maxStatementBytes {
		cache.lru.RemoveOldest()
	}
	if s.prepared.Load() >= s.preparedLimit {
		cache.lru.RemoveOldest()
	}
	if s.prepared.Add(1) > s.preparedLimit {
		s.prepared.Add(-1)
		return false
	}
	cache.bytes += size
	return true
}

func (c *Conn) closeStatement(key statementKey, stmt driver.Stmt) {
	c.statements.bytes -= len(key.sql)
	c.server.prepared.Add(-1)
	_ = stmt.Close() // A broken link shows in the next statement.
}

// finishStatement closes the statement just run, if it is not to be reused. One
// that failed is not: it may be stale, or hold half of its arguments.
func (c *Conn) finishStatement(failed bool) {
	cache := &c.statements
	if cache.uncached != nil {
		_ = cache.uncached.Close() // A broken link shows in the next statement.
	} else if failed && cache.lru != nil {
		cache.lru.Remove(cache.running)
	}
	cache.running, cache.uncached = statementKey{}, nil
}

func (c *Conn) dropStatements() {
	if c.statements.lru != nil {
		c.statements.lru.Purge()
	}
}

// kind is a class of arguments to which a server gives one type.
type kind uint64

const (
	nullKind kind = iota
	intKind
	negativeKind
	uintKind
	floatKind
	boolKind
	timeKind
	wordsKind
	digitsKind
	numericKind // further kinds follow, by the form of the text
)

func hashKinds(args []driver.Value) uint64 {
	const offset, prime = 14695981039346656037, 1099511628211 // FNV-1a
	hash := uint64(offset)
	for _, arg := range args {
		hash = (hash ^ uint64(kindOf(arg))) * prime
	}
	return hash
}

func kindOf(arg driver.Value) kind {
	switch v := arg.(type) {
	case int64:
		if v < 0 {
			return negativeKind
		}
		return intKind
	case uint64:
		return uintKind
	case float64:
		return floatKind
	case bool:
		return boolKind
	case time.Time:
		return timeKind
	case string:
		return textKind(v)
	case []byte:
		if v != nil {
			return textKind(v)
		}
	case json.RawMessage:
		if v != nil {
			return textKind(v)
		}
	}
	return nullKind
}

// textKind tells apart the forms of text that a server reads as different
// types: integers, decimals, floats, dates and times.
func textKind[T ~string | ~[]byte](text T) kind {
	const longestNumber, longestInteger = 96, 18
	if len(text) == 0 || len(text) > longestNumber {
		return wordsKind
	}
	var form kind
	for i := range len(text) {
		switch b := text[i]; {
		case '0' <= b && b <= '9':
		case b == '.':
			form |= 1
		case b == '-' && i == 0, b == '+' && i == 0:
			form |= 2
		case b == '-':
			form |= 4
		case b == ':':
			form |= 8
		case b == ' ', b == 'T':
			form |= 16
		case b == 'e', b == 'E', b == '+':
			form |= 32
		default:
			return wordsKind
		}
	}
	if form == 0 && len(text) <= longestInteger {
		return digitsKind
	}
	return numericKind + form
}
