// Package fault holds the driver's typed errors. It imports no other package
// of the driver, so that every layer can return them.
package fault

import "errors"

// RefusedError reports a statement that the driver will not run, because it
// cannot give the answer of one MySQL. Nothing was changed.
type RefusedError struct {
	// Construct names what cannot be done, such as "sort by a JSON value across shards".
	Construct string
	// WayOut says what to do instead.
	WayOut string
}

func (e *RefusedError) Error() string {
	return "shardmysql: cannot " + e.Construct + ": " + e.WayOut
}

// Refuse returns a *RefusedError that reads "cannot <construct>: <wayOut>".
func Refuse(construct, wayOut string) error {
	return &RefusedError{Construct: construct, WayOut: wayOut}
}

// IsRefusal reports whether err is, or wraps, a *RefusedError.
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*RefusedError](err)
	return ok
}
