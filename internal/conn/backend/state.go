package backend

import (
	"slices"
	"strings"
)

// Assignment gives a variable a constant value.
type Assignment struct {
	// Variable is spelt as in SQL, and always in the same way: "@@session.time_zone", "@`a`".
	Variable string
	// Literal is SQL whose meaning depends on no setting.
	Literal string
}

// State is what a session's SET statements have changed. It is immutable, and
// nil is the state of a new connection.
//
// A connection keeps its state in the pool, and is lent only for a state that
// overwrites all of it. So nothing needs undoing, and nothing can leak.
type State struct {
	assignments []Assignment
	sql         string
}

// With returns the state after further assignments.
func (s *State) With(changes []Assignment) *State {
	var all []Assignment
	if s != nil {
		all = slices.Clone(s.assignments)
	}
	for _, change := range changes {
		all = slices.DeleteFunc(all, func(a Assignment) bool { return a.Variable == change.Variable })
		all = append(all, change)
	}
	return &State{assignments: all, sql: SetSQL(all)}
}

// Assignments returns each variable's last assignment, in order. The caller must not modify them.
func (s *State) Assignments() []Assignment {
	if s == nil {
		return nil
	}
	return s.assignments
}

// Literal returns the value that the state gives a variable, or "".
func (s *State) Literal(variable string) string {
	for _, a := range s.Assignments() {
		if a.Variable == variable {
			return a.Literal
		}
	}
	return ""
}

func (s *State) equal(other *State) bool {
	return s == other || s != nil && other != nil && s.sql == other.sql
}

func (s *State) covers(other *State) bool {
	return !slices.ContainsFunc(other.Assignments(), func(a Assignment) bool { return s.Literal(a.Variable) == "" })
}

// SetSQL returns the statement that makes the assignments.
func SetSQL(assignments []Assignment) string {
	parts := make([]string, len(assignments))
	for i, a := range assignments {
		parts[i] = a.Variable + " = " + a.Literal
	}
	return "SET " + strings.Join(parts, ", ")
}

// Adopt records that the caller's own statements have put the connection in a state.
func (c *Conn) Adopt(state *State) {
	c.state = state
	c.dropStatements() // They were parsed under the old one.
}
