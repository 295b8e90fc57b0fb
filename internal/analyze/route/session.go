package route

import (
	"slices"
	"strings"
)

// Session holds the settings, other than the time zone, that change what a
// constant means.
type Session struct {
	MariaDB                          bool
	SQLMode, SystemTimeZone          string
	ClientCharset, ConnectionCharset string
}

// For returns a router for sessions with these settings; it costs a small
// copy. A router from New takes the character set from the DSN, and refuses
// every row whose place depends on the other settings, such as a time within
// half a second of a period's end.
func (r *Router) For(s Session) *Router {
	modes := strings.Split(s.SQLMode, ",")
	copied := *r
	copied.systemZone = s.SystemTimeZone
	copied.keepsZero = slices.Contains(modes, "NO_AUTO_VALUE_ON_ZERO")
	copied.rounding = rounds
	if slices.Contains(modes, "TIME_TRUNCATE_FRACTIONAL") || s.MariaDB && !slices.Contains(modes, "TIME_ROUND_FRACTIONAL") {
		copied.rounding = truncates
	}
	copied.charset = ""
	if s.ClientCharset == s.ConnectionCharset {
		copied.charset = s.ClientCharset
	}
	return &copied
}
