package session

// HoldClock makes NOW() the same on the connections of every lease until
// release is called, and the same as in any statement that encloses this one.
func (s *Session) HoldClock() (release func()) {
	if s.heldInstant != nil {
		return func() {}
	}
	s.heldInstant = new(s.instant)
	return func() { s.heldInstant = nil }
}

// Aside returns a session for a part of a statement that must run outside the
// transaction. It has this one's variables and held clock. The caller closes it.
func (s *Session) Aside() *Session {
	aside := s.factory.New()
	aside.state, aside.changed, aside.heldInstant = s.state, s.changed, s.heldInstant
	return aside
}
