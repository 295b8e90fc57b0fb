package dml

import (
	"cmp"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// constructs is what can make a statement act otherwise on several servers than on one.
type constructs struct {
	sqltext.Traits
	// unknown names a function that is not built in.
	unknown string
	// setsID says that it calls LAST_INSERT_ID(expr).
	setsID bool
	// readsID says that it also reads the value from before.
	readsID bool
	// seeded says that it calls RAND(seed).
	seeded bool
	// ranks says that it holds a MATCH.
	ranks bool
	// limits counts its LIMIT clauses.
	limits int
}

func constructsOf(s *sqltext.Statement, span sqltext.Span, nodes ...sqlparser.SQLNode) constructs {
	var c constructs
	from := span.From
	note := func(to int) {
		t := s.Traits(sqltext.Span{From: from, To: to})
		c.Clock, c.Random = cmp.Or(c.Clock, t.Clock), cmp.Or(c.Random, t.Random)
		c.Connection, c.Assignment = cmp.Or(c.Connection, t.Connection), cmp.Or(c.Assignment, t.Assignment)
	}
	for i := span.From; i < span.To; i++ {
		switch {
		case s.Tokens[i].Kind != sqltext.Word:
		case s.Is(i, "LIMIT") && !strings.HasSuffix(noLimit, " "+s.Text(sqltext.Span{From: i + 1, To: min(i+2, span.To)})):
			c.limits++
		case !s.Is(i+1, "("):
		case s.Is(i, "LAST_INSERT_ID"):
			c.setsID, c.readsID = true, c.readsID || s.Is(i+2, ")")
			note(i)
			from = i + 1
		case s.Is(i, "RAND"):
			c.seeded = c.seeded || !s.Is(i+2, ")")
		case s.Is(i, "MATCH"):
			c.ranks = true
		}
	}
	note(span.To)
	for _, node := range nodes {
		c.unknown = cmp.Or(c.unknown, sqltext.UnknownFunction(node))
	}
	return c
}

// checkAnywhere refuses what is not right even on one shard.
func (c constructs) checkAnywhere(table string) error {
	if construct := cmp.Or(c.Connection, c.Assignment); construct != "" {
		return fault.Refuse("use "+construct+" in a write to "+table+", since it differs between connections",
			"select it by itself, and pass the value as an argument")
	}
	return nil
}

// checkJournal refuses an INSERT or UPDATE whose insert id a journal's trigger takes for good:
// nothing then shows whether it has set the id to the value from before.
func (c constructs) checkJournal(t *table) error {
	if c.setsID && c.readsID && t.Journal != nil {
		return fault.Refuse("both read and set LAST_INSERT_ID in a write to "+t.Name+", since it has a journal",
			"select LAST_INSERT_ID() first, and pass the value as an argument")
	}
	return nil
}

// checkAcrossShards refuses what is not right when each shard does a part.
func (c constructs) checkAcrossShards() error {
	switch {
	case c.unknown != "":
		return fault.Refuse("call "+c.unknown+"() in a write to several shards, since it is not a built-in function that the driver knows",
			"compute it in the program, or write to one shard at a time")
	case c.seeded:
		return fault.Refuse("use RAND() with a seed across shards, since each shard would repeat the sequence", "use a hash such as CRC32(CONCAT(id, seed))")
	case c.ranks:
		return fault.Refuse("use MATCH in a write to several shards, since each shard ranks by its own rows", "select the rows' keys first")
	case c.setsID:
		return fault.Refuse("use LAST_INSERT_ID(expr) in a write to several shards", "give one value of the shard key")
	}
	return nil
}

// checkOnCopies refuses what could make the copies of a broadcast table differ.
// Limits is the number of LIMIT clauses that the caller has made total.
func (c constructs) checkOnCopies(table string, limits int) error {
	construct := cmp.Or(c.Random, c.unknown)
	if c.limits > limits {
		construct = "a LIMIT in a subquery"
	}
	if construct != "" {
		return refuseOnCopies(table, construct)
	}
	return nil
}

func refuseOnCopies(table, construct string) error {
	return fault.Refuse("use "+construct+" in this write to the broadcast table "+table+", since each copy could get another value",
		"compute the value first, and pass it as an argument")
}
