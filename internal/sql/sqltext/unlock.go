package sqltext

// Unlock returns the edits that remove all of a query's locking clauses.
func (s *Statement) Unlock() (edits []Edit) {
	for i := 0; i < len(s.Tokens); i++ {
		if s.LockAt(i) {
			clause := Span{i, s.Enclosing(i).To}
			edits, i = append(edits, Remove(clause)), clause.To
		}
	}
	return edits
}
