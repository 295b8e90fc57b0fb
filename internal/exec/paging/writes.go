package paging

import (
	"slices"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
)

// writesTo returns a number that rises whenever this connector writes to a
// table of the statement.
func writesTo(call *exec.Call, s *scope.Scope) uint64 {
	var sum uint64
	for _, t := range s.Tables {
		if t.Def.Cascaded || t.Def.View || s.Unsharded != "" {
			return call.Ledger.AnyVersion()
		}
		sum += call.Ledger.Version(t.Table)
	}
	return sum
}

// idle reports whether this connector has written nothing for the length of
// staleness that could have changed the statement's rows.
func idle(call *exec.Call, s *scope.Scope) bool {
	return s.Unsharded == "" && !slices.ContainsFunc(s.Tables, func(t *scope.Table) bool {
		return t.Def.Cascaded || t.Def.View || !call.Ledger.Idle(t.Table, call.Options.Staleness)
	})
}
