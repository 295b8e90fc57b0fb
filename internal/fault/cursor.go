package fault

// CursorError reports a cursor token that cannot be used. Start the walk again
// with an empty token.
type CursorError struct {
	// Reason says what is wrong with the token.
	Reason string
}

func (e *CursorError) Error() string {
	return "shardmysql: the cursor token " + e.Reason
}
