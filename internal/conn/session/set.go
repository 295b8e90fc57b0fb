package session

import (
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

const systemPrefix = "@@session."

// Set runs a SET statement, which then holds on every connection that the
// session uses. The first source evaluates it, once; the values that it gave
// are read back, and other connections get them as constants.
func (s *Session) Set(ctx context.Context, statement backend.Statement) error {
	parsed, err := parseSet(statement.SQL)
	if err != nil {
		return err
	}
	if parsed.next != nil {
		return s.setNext(*parsed.next)
	}

	if slices.ContainsFunc(s.held(), (*backend.Conn).Busy) {
		return fault.Refuse("run SET while rows are open on the same connection", "read them to the end or close them first")
	}
	next := s.next // SET starts no transaction, so it does not use this up.
	s.next = nil
	lease, err := s.Lease(ctx, Request{Sources: []int{0}})
	s.next = next
	if err != nil {
		return err
	}
	defer lease.Release()
	first := lease.Conn(0)
	level := cmp.Or(s.changed, first.InitialSettings()).Isolation
	changes, settings, err := s.evaluate(ctx, first, statement, parsed.variables(first.MariaDB()))
	if err != nil {
		return err
	}

	s.state = s.state.With(changes)
	if settings != nil {
		for _, a := range s.state.Assignments() {
			if strings.HasPrefix(a.Variable, systemPrefix) {
				settings.Key += ";" + a.Variable + "=" + a.Literal
			}
		}
		s.changed = settings
		if s.tx != nil && s.tx.level == "" && settings.Isolation != level {
			s.tx.keepLevel(strings.Replace(level, "-", " ", 1))
		}
	}
	first.Adopt(s.state)
	others := slices.DeleteFunc(s.held(), func(conn *backend.Conn) bool { return conn == first })
	return backend.Each(others, func(conn *backend.Conn) error {
		if err := conn.Do(ctx, backend.SetSQL(changes)); err != nil {
			conn.Discard() // It would disagree with the others.
			return err
		}
		conn.Adopt(s.state)
		return nil
	})
}

func (s *Session) setNext(c characteristics) error {
	if s.tx != nil {
		return errno.New(errno.CantChangeTxCharacteristics, "Transaction characteristics can't be changed while a transaction is in progress")
	}
	if s.next != nil {
		if c.isolation == "" {
			c.isolation = s.next.isolation
		}
		if c.access == "" {
			c.access = s.next.access
		}
	}
	s.next = &c
	return nil
}

// evaluate runs a SET and returns the values that it gave the variables, with
// the new settings if any is a system variable. After an error the connection
// is as it was, or discarded.
func (s *Session) evaluate(ctx context.Context, conn *backend.Conn, statement backend.Statement, variables []variable) ([]backend.Assignment, *value.Settings, error) {
	// For an unknown variable, the statement's own error is the one to report.
	before, errBefore := readVariables(ctx, conn, variables)
	_, err := conn.Exec(ctx, statement)
	ran := err == nil
	var after []backend.Assignment
	var settings *value.Settings
	if ran {
		after, err = readVariables(ctx, conn, variables)
	}
	if err == nil && slices.ContainsFunc(variables, variable.system) {
		if settings, err = conn.ReadSettings(ctx); err == nil {
			err = settings.Check()
		}
	}
	if err == nil {
		return after, settings, nil
	}

	// A SET that failed halfway, or is refused, has changed the connection.
	if errBefore == nil {
		undo, cancel := s.factory.coordinator.StepContext(ctx)
		defer cancel()
		if conn.Do(undo, backend.SetSQL(before)) != nil {
			conn.Discard()
		}
	} else if ran {
		conn.Discard()
	}
	if s.tx == nil && conn != s.pinned {
		conn.Discard() // Its state is known only as far as the statement named it.
	}
	return nil, nil, err
}

// readVariables returns assignments that give the variables their current
// values, with the same types and collations.
func readVariables(ctx context.Context, conn *backend.Conn, variables []variable) ([]backend.Assignment, error) {
	const width = 4
	columns := make([]string, len(variables))
	for i, v := range variables {
		columns[i] = fmt.Sprintf("%[1]s, CAST(%[1]s AS BINARY), CAST(CHARSET(%[1]s) AS BINARY), CAST(COLLATION(%[1]s) AS BINARY)", v.sql)
	}
	rows, err := conn.Query(ctx, backend.Statement{SQL: "SELECT " + strings.Join(columns, ", ") + " LIMIT 1"})
	if err != nil {
		return nil, err
	}
	types := rows.Columns()
	row := make([]driver.Value, len(types))
	if err := rows.Next(row); err != nil {
		return nil, err
	}
	assignments := make([]backend.Assignment, len(variables))
	for i, v := range variables {
		assignments[i] = backend.Assignment{Variable: v.sql, Literal: literal(v, types[i*width].Type, row[i*width:(i+1)*width])}
	}
	return assignments, rows.Close()
}

// literal spells a value, given itself, its bytes, its character set and its collation.
func literal(v variable, columnType string, read []driver.Value) string {
	text, _ := read[1].([]byte)
	double, isDouble := read[0].(float64)
	switch {
	case read[0] == nil:
		return "NULL"
	case isDouble:
		return strconv.FormatFloat(double, 'e', -1, 64)
	case columnType == "UNSIGNED BIGINT" && !v.system():
		return fmt.Sprintf("CAST(%s AS UNSIGNED)", text)
	case columnType == "DECIMAL" && !slices.Contains(text, '.'):
		return fmt.Sprintf("CAST(%s AS DECIMAL(65))", text)
	case columnType == "DECIMAL" || strings.HasSuffix(columnType, "INT"):
		return string(text)
	case v.system():
		return fmt.Sprintf("_%s X'%x'", read[2], text)
	}
	return fmt.Sprintf("_%s X'%x' COLLATE `%s`", read[2], text, read[3])
}
