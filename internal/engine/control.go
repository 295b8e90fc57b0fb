package engine

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// control is a statement about the virtual connection itself.
type control struct {
	what string
	do   func(ctx context.Context, call *exec.Call) error
}

func (c *control) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	return exec.Result{}, c.do(ctx, call)
}

func (c *control) Steps(context.Context, *exec.Call) ([]exec.Step, error) {
	return []exec.Step{exec.LocalStep("session", exec.Direct, c.what)}, nil
}

// planControl plans SET, USE and the statements of transactions. It returns
// nil for any other.
func (g *generation) planControl(s *sqltext.Statement) (exec.Node, error) {
	words := make([]string, 0, 8)
	for i := range min(len(s.Tokens), cap(words)) {
		if !s.Is(i, "WORK") || i != 1 || s.Is(0, "SAVEPOINT", "USE") {
			words = append(words, strings.ToUpper(s.TextAt(i)))
		}
	}
	phrase, name := strings.Join(words, " "), s.Name(len(s.Tokens)-1)
	named := func(prefixes ...string) bool {
		return name != "" && slices.Contains(prefixes, strings.Join(words[:len(words)-1], " "))
	}
	var do func(context.Context, *exec.Call) error
	switch {
	case phrase == "BEGIN", phrase == "START TRANSACTION", phrase == "START TRANSACTION READ WRITE":
		do = func(ctx context.Context, call *exec.Call) error { return begin(ctx, call, driver.TxOptions{}) }
	case phrase == "START TRANSACTION READ ONLY":
		do = func(ctx context.Context, call *exec.Call) error {
			return begin(ctx, call, driver.TxOptions{ReadOnly: true})
		}
	case phrase == "COMMIT":
		do = commit
	case phrase == "ROLLBACK":
		do = rollback
	case named("SAVEPOINT"):
		do = func(ctx context.Context, call *exec.Call) error { return call.Session.Savepoint(ctx, name) }
	case named("RELEASE SAVEPOINT"):
		do = func(ctx context.Context, call *exec.Call) error { return call.Session.ReleaseSavepoint(ctx, name) }
	case named("ROLLBACK TO", "ROLLBACK TO SAVEPOINT"):
		do = func(ctx context.Context, call *exec.Call) error {
			call.Writes.Doubt()
			return call.Session.RollbackTo(ctx, name)
		}
	case named("USE") && name == g.env.Names.Database:
		do = func(context.Context, *exec.Call) error { return nil }
	case s.Is(0, "USE"):
		return nil, fault.Refuse("USE another database", "write its name before the table's, or open another sql.DB")
	case s.Is(0, "XA"):
		return nil, fault.Refuse("run XA statements", "use a transaction: the driver commits it by XA where it must")
	case s.Is(0, "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE"), s.Is(0, "START") && s.Is(1, "TRANSACTION"):
		return nil, fault.Refuse("run "+s.Text(s.All()), "use the plain form of the statement, or BeginTx")
	case s.Is(0, "SET") && !s.Is(1, "PASSWORD"):
		return planSet(s)
	default:
		return nil, nil
	}
	return &control{what: s.Text(s.All()), do: do}, nil
}

func planSet(s *sqltext.Statement) (exec.Node, error) {
	if table := s.Mentioned(); table != "" {
		return nil, fault.Refuse("SET a variable from the sharded or broadcast table "+table, "SELECT the value, and pass it as an argument")
	}
	return &control{what: s.Text(s.All()), do: func(ctx context.Context, call *exec.Call) error {
		return call.Session.Set(ctx, call.Statement(s.Whole(call.Logical())))
	}}, nil
}

// begin starts a transaction. As in MySQL, it commits one that is open.
func begin(ctx context.Context, call *exec.Call, options driver.TxOptions) error {
	if err := commit(ctx, call); err != nil {
		return err
	}
	if err := call.Session.Begin(ctx, options); err != nil {
		return err
	}
	call.Writes.Hold()
	return nil
}

func commit(ctx context.Context, call *exec.Call) error {
	if !call.Session.InTransaction() {
		return nil
	}
	call.Writes.Committing()
	err := call.Session.Commit(ctx)
	call.Writes.Settle(err == nil)
	return err
}

func rollback(ctx context.Context, call *exec.Call) error {
	if !call.Session.InTransaction() {
		return nil
	}
	defer call.Writes.Settle(false)
	return call.Session.Rollback(ctx)
}
