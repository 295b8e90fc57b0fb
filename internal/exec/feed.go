package exec

import (
	"context"
	"strings"
	"sync"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Feed marks a query whose rows go into a write. Its times stay text, whatever
// parseTime is, and it takes the sources in their order, since it may lock rows.
type Feed struct {
	// Strict asks for the warnings that would be errors within the write.
	Strict bool
	// AllWarnings makes the servers keep as many warnings as they can.
	AllWarnings bool

	mu         sync.Mutex
	warning    error
	overflowed bool
}

// Warn notes a warning as the error that strict mode makes of it. The first
// counts. The feed may be nil.
func (f *Feed) Warn(warning error) {
	if !f.strict() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.warning == nil {
		f.warning = warning
	}
}

// Outcome returns the first warning, once the query's rows are closed. Overflowed
// says that a server had more warnings than it kept.
func (f *Feed) Outcome() (overflowed bool, warning error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.overflowed, f.warning
}

func (f *Feed) strict() bool { return f != nil && f.Strict }

// feed makes rows that have just been opened on conn those of the call's Feed.
func (c *Call) feed(ctx context.Context, conn *backend.Conn, rows *serverRows) {
	f := c.Feed
	if f != nil {
		rows.KeepTimesAsText()
	}
	if !f.strict() {
		return
	}
	rows.ended = func() error {
		warning, complete, err := conn.StrictWarning(ctx)
		if warning != nil {
			f.Warn(c.logicalError(&rows.target, warning))
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.overflowed = f.overflowed || !complete
		return err
	}
}

// outgoing readies conn for a target, and returns its statement with the
// variables that the call overrides.
func (c *Call) outgoing(ctx context.Context, conn *backend.Conn, target *Target) (backend.Statement, error) {
	statement := target.Statement
	if c.Feed.strict() && target.Physical == "" {
		if err := conn.ClearWarnings(ctx); err != nil {
			return statement, err
		}
	}
	var variables []string
	if c.Vetted {
		settings, err := c.Session.Settings(ctx, target.Source)
		if err != nil {
			return statement, err
		}
		if settings.Guarded {
			variables = append(variables, "sql_safe_updates = 0", "sql_big_selects = 1")
		}
	}
	if c.Feed != nil && c.Feed.AllWarnings {
		if variables = append(variables, "max_error_count = 65535"); conn.MariaDB() {
			variables = append(variables, "sql_notes = 0")
		}
	}
	if len(variables) > 0 {
		statement.SQL = WithVariables(statement.SQL, conn.MariaDB(), variables...)
	}
	return statement, nil
}

// WithVariables returns a query or a write under assignments, such as
// "sql_big_selects = 1", that hold for it alone. It leaves other statements as
// they are. A server heeds only one list of them, so it adds to any that is there.
func WithVariables(sql string, mariaDB bool, assignments ...string) string {
	s := sqltext.Scan(sql, sqltext.Names{})
	verb := s.Skip(s.Verb(), "(")
	switch {
	case s.Is(0, "SET") && s.Is(1, "STATEMENT"):
		at := s.Tokens[2].Start
		return sql[:at] + strings.Join(assignments, ", ") + ", " + sql[at:]
	case !s.Is(verb, "SELECT", "INSERT", "REPLACE", "UPDATE", "DELETE"):
		return sql
	case mariaDB:
		return "SET STATEMENT " + strings.Join(assignments, ", ") + " FOR " + sql
	}
	head := sql[:s.Tokens[verb].End] + " /*+ SET_VAR(" + strings.Join(assignments, ") SET_VAR(") + ") "
	rest := sql[s.Tokens[verb].End:]
	if hints, ok := strings.CutPrefix(strings.TrimLeft(rest, " \t\r\n"), "/*+"); ok {
		return head + hints
	}
	return head + "*/" + rest
}
