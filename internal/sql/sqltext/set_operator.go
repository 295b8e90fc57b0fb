package sqltext

var setOperators = []string{"UNION", "INTERSECT", "EXCEPT"}

// SetOperatorAt reports whether token i is UNION, INTERSECT or EXCEPT. The
// parser knows only the first, so the tree shows the others as UNION DISTINCT.
func (s *Statement) SetOperatorAt(i int) bool { return s.Is(i, setOperators...) }

// FindSetOperator is Find for a set operator.
func (s *Statement) FindSetOperator(span Span) int { return s.Find(span, setOperators...) }

// FollowsSetOperator reports whether token i starts the right operand of one.
func (s *Statement) FollowsSetOperator(i int) bool {
	return s.SetOperatorAt(i-1) || s.SetOperatorAt(i-2) && s.Is(i-1, "ALL", "DISTINCT")
}

// Intersects reports whether span has an INTERSECT or an EXCEPT, at any depth.
func (s *Statement) Intersects(span Span) bool {
	for i := span.From; i < span.To; i++ {
		if s.Is(i, "INTERSECT", "EXCEPT") {
			return true
		}
	}
	return false
}
