package session

import "strings"

// LockingReads runs work, which calls Atomically for a write that reads. Outside
// a transaction the plain reads within it take shared locks, as those within a
// server's own write do from REPEATABLE READ up. Level is the session's.
func (s *Session) LockingReads(level string, work func() error) error {
	asked := s.next
	locking := &characteristics{isolation: "SERIALIZABLE"}
	if asked != nil {
		if locking.access = asked.access; asked.isolation != "" {
			level = asked.isolation
		}
	}
	if s.tx != nil || strings.HasSuffix(level, "COMMITTED") {
		return work()
	}
	s.next = locking
	defer func() {
		if s.next == locking { // no transaction began
			s.next = asked
		}
	}()
	return work()
}
