// Package topology says where rows live: the sources, the sharded and
// broadcast tables, and the rule that gives each key its shard.
//
// A [Topology] is read from a file by [Load], or written as Go values. The
// package never talks to a server. docs/topology.md is the reference.
package topology

import (
	"database/sql/driver"
	"time"
)

// A Topology lists sources and the tables that are spread over them.
type Topology struct {
	// Sources are the databases. The first also holds every unlisted table.
	Sources []Source
	// Tables are keyed by the name that statements use, in any letter case.
	Tables map[string]Table
}

// A Source is one database on one server.
type Source struct {
	// Name may hold one pattern, as in "shop_{0..15}", to stand for many sources.
	Name string
	// DSN is a go-sql-driver DSN. Its address and database may repeat the
	// pattern of Name.
	DSN string
}

// A Table is either sharded, by Key and Rule, or Broadcast.
type Table struct {
	// Key is the column that chooses the shard.
	Key  string
	Rule Rule

	// SourceKey and SourceRule make two levels: they choose the source, and
	// Key and Rule choose among that source's tables.
	SourceKey  string
	SourceRule Rule

	// Shards are "source.table" names or patterns, in the order of their
	// numbers. The default is the table's own name on each source.
	Shards []string
	// Deal shares a pattern's tables among its sources: "blocks" gives each
	// source a run of them, and "turns" gives one to each in turn. By default
	// every source of the pattern has every table.
	Deal string

	// Broadcast keeps a copy of the table on every source.
	Broadcast bool
	// Marks are the orders in which any page should be instant.
	Marks []Mark
}

// The kinds of rule.
const (
	Mod   = "mod"
	Range = "range"
	Day   = "day"
	Month = "month"
	Year  = "year"
)

// A Rule gives a key its shard. Each field is the key of the same name in a
// topology file.
type Rule struct {
	// Kind is [Mod], [Range], [Day], [Month] or [Year]; empty with Func.
	Kind string

	// Fold is "lower", "upper" or "trim": the form to which a text key is
	// brought first, so that keys which compare equal share a shard.
	Fold string
	// Slice is "start:end", the characters that the hash "dble-string" reads.
	Slice string
	// Hash names the function from key to number, such as "crc32". By default
	// the key is the number.
	Hash string
	// Slots, if not zero, reduces the number to its remainder by Slots.
	Slots int
	// Bounds are the first number or time of the second, third ... range.
	Bounds []string
	// Assign gives the shard of each slot (Mod) or range (Range).
	Assign []int

	// From and To lie in the first and the last period of a time rule. To may
	// be left out where the shards are listed.
	From, To string
	// Every is the number of days, months or years in a period; 1 by default.
	Every int
	// Cycle starts again at the first shard after the last period.
	Cycle bool
	// Zone is the time zone in which periods begin; UTC by default.
	Zone string
	// Unit is "seconds" or "milliseconds", for a Unix time in an integer key.
	Unit string

	// Func is a rule of the program's own. It returns the shard's number for an
	// int64, a uint64 above the range of int64, a string or a time.Time. It
	// must always give one key the same shard, and be safe for concurrent use.
	Func func(key driver.Value) (int, error)
}

// A Mark declares an order in which any page should be instant.
type Mark struct {
	// Order is the text after ORDER BY.
	Order string
	// Where is the text after WHERE, if the pages are filtered.
	Where string
	// Refresh is how often positions are counted again; one minute by default.
	Refresh time.Duration
}
