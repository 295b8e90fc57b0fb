// Package earlyflag defines a flag before package noglogflags is initialised:
// packages go in the order of their paths, so it cannot lie under that one.
package earlyflag

import "flag"

// Value is the flag -early.
var Value = flag.Int("early", 3, "defined by a library")
