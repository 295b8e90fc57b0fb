package plan

import (
	"context"
	"database/sql/driver"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// clock reads NOW() and its like once, and puts their values in their place, so
// that all steps of a statement see the same time.
type clock struct {
	statement
	readings []sqltext.Span
}

// planClock returns nil for a statement that does not read the clock.
func planClock(st statement) exec.Node {
	c := clock{statement: st}
	for i := range st.Tokens {
		reading := span(i, i+1)
		if st.Traits(reading).Clock == "" {
			continue
		}
		if st.Is(i+1, "(") {
			reading.To = st.Next(i + 1)
		}
		c.readings = append(c.readings, reading)
	}
	if len(c.readings) == 0 {
		return nil
	}
	return composed{st, c}
}

// query selects each reading for its type, and then as text.
func (c clock) query(call *exec.Call) sqltext.Expr {
	var list []sqltext.Expr
	for _, reading := range c.readings {
		e := c.Render(reading, call.Logical())
		list = append(list, e, e.Wrap("CAST(", " AS BINARY)"))
	}
	return sqltext.Join(", ", list...).Wrap("SELECT ", "")
}

func (c clock) rewrite(ctx context.Context, call *exec.Call, _ exec.Header) (sqltext.Expr, error) {
	result, err := call.Run(ctx, c.query(call))
	if err != nil {
		return sqltext.Expr{}, err
	}
	columns := result.Rows.Columns()
	var edits []edit
	err = exec.Each(result.Rows, func(row []driver.Value) error {
		for i, reading := range c.readings {
			// As literals, two equal readings stay one expression for GROUP BY.
			text, _ := row[2*i+1].([]byte)
			literal := fmt.Sprintf("(%s + 0)", text) // a bare number would be a position
			if name := form(columns[2*i]); name == "DATETIME" {
				literal = fmt.Sprintf("TIMESTAMP '%s'", text)
			} else if name == "DATE" || name == "TIME" {
				literal = fmt.Sprintf("%s '%s'", name, text)
			}
			edits = append(edits, edit{reading, plain(literal)})
		}
		return nil
	})
	return c.edited(call, edits...), err
}

func (c clock) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	steps, err := explainHeld(ctx, call, c.query(call), "<now>")
	if err != nil {
		return nil, err
	}
	rest, err := planSteps(c.statement).Steps(ctx, call)
	return append(steps, rest...), err
}
