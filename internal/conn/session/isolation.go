package session

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// LocksGaps reports whether the transaction, or the next statement, runs at REPEATABLE READ
// or more. The settings are the session's.
func (s *Session) LocksGaps(settings *value.Settings) bool {
	level := settings.Isolation
	if s.tx != nil && s.tx.level != "" {
		level = s.tx.level
	}
	return !strings.HasSuffix(level, "COMMITTED")
}

// HasWritten reports whether the session is in a transaction that may have changed data.
func (s *Session) HasWritten() bool {
	return s.tx != nil && slices.ContainsFunc(s.tx.branches, func(b *branch) bool { return b.Wrote })
}

// Touched reports whether the session's transaction has begun on a source. A rollback to
// a savepoint frees locks only where the savepoint came before that.
func (s *Session) Touched(source int) bool { return s.tx.branch(source) != nil }

// AsideCommitted is Aside for reading what is committed. It does not wait long behind
// DDL, which may itself be waiting for this session's transaction.
func (s *Session) AsideCommitted(settings *value.Settings) *Session {
	aside := s.Aside()
	if s.holding() != nil {
		aside.state = aside.state.With([]backend.Assignment{{Variable: systemPrefix + "lock_wait_timeout", Literal: "5"}})
	}
	if strings.HasSuffix(settings.Isolation, "UNCOMMITTED") {
		name, changed := "transaction_isolation", *settings
		if settings.MariaDB {
			name = "tx_isolation"
		}
		changed.Isolation = "READ-COMMITTED"
		aside.state, aside.changed = aside.state.With([]backend.Assignment{{Variable: systemPrefix + name, Literal: "'READ-COMMITTED'"}}), &changed
	}
	return aside
}
