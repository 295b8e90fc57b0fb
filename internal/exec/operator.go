// Package exec is what all operators share: the Operator interface, the state
// of one call, and the ways to send statements to shards.
package exec

import (
	"context"
	"database/sql/driver"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// Operator is a planned statement. It is cached by the statement's text and
// shared by goroutines, so it holds no argument and no state of a call.
type Operator interface {
	// Run executes the statement.
	Run(ctx context.Context, call *Call) (Result, error)
	// Explain returns what Run would send, in order. It changes nothing, and
	// reads no more than definitions.
	Explain(ctx context.Context, call *Call) ([]Step, error)
}

// Result is the outcome of a statement.
type Result struct {
	// Rows is nil for a statement that returns none. The receiver closes it.
	Rows Rows
	// Affected and InsertID are what the server's OK packet would hold.
	Affected, InsertID int64
	// Server is the inner driver's own result, if one server gave the whole of it.
	Server driver.Result
	// Followed says that a statement of the driver's has run on the server's
	// connection since, which no longer has this one's ROW_COUNT().
	Followed bool
}

// Step is one row of EXPLAIN SHARDS.
type Step struct {
	// Name says what the step does, such as "fetch", "probe" or "merge".
	Name      string
	Technique Technique
	// Target is what is sent. For work done in the driver, Source is Local and
	// SQL describes the work.
	Target
}

// Local is the Source of a step that no server runs.
const Local = -1

// Steps returns one step for each target.
func Steps(name string, technique Technique, targets ...Target) []Step {
	steps := make([]Step, len(targets))
	for i, target := range targets {
		steps[i] = Step{Name: name, Technique: technique, Target: target}
	}
	return steps
}

// LocalStep returns a step for work done in the driver.
func LocalStep(name string, technique Technique, work string) Step {
	return Step{Name: name, Technique: technique, Target: Target{Source: Local, Statement: backend.Statement{SQL: work}}}
}

// Technique names the way in which a statement was answered. Users see it in
// EXPLAIN SHARDS and in a query's cost, so a name never changes.
type Technique string

// The techniques.
const (
	// Direct is one statement to one server, as written.
	Direct Technique = "direct"
	// FanOut is any work on several shards that is not a page.
	FanOut Technique = "fan-out"

	Plain        Technique = "plain"
	Keyset       Technique = "keyset"
	SecondQuery  Technique = "second-query"
	Reverse      Technique = "reverse"
	ShardMarks   Technique = "shard-marks"
	RankMarks    Technique = "rank-marks"
	DeferredJoin Technique = "deferred-join"
	ByCursor     Technique = "cursor"
)
