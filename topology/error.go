package topology

import (
	"errors"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/config/rule"
)

// A mistake is something wrong with a topology. It never holds a password.
type mistake struct {
	file  string
	line  int
	path  string // such as "tables.orders.bounds"
	cause string
}

func (m *mistake) Error() string {
	place := "topology"
	if m.file != "" {
		place = m.file
	}
	if m.line != 0 {
		place += fmt.Sprintf(", line %d", m.line)
	}
	if m.path != "" {
		place += ": " + m.path
	}
	return "shardmysql: " + place + ": " + m.cause
}

func mistakeAt(path, format string, args ...any) error {
	return &mistake{path: path, cause: fmt.Sprintf(format, args...)}
}

// ruleMistake places an error of the rule at path.
func ruleMistake(path string, err error) error {
	if spec, ok := errors.AsType[*rule.SpecError](err); ok {
		return mistakeAt(path+"."+spec.Key, "%s", spec.Cause)
	}
	return err
}
