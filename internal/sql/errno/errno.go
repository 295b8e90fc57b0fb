// Package errno names the error numbers of MySQL and MariaDB.
package errno

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// Number is a server's error number.
type Number uint16

// Of returns the number of a server's error, and 0 for any other error.
func Of(err error) Number {
	if server, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return Number(server.Number)
	}
	return 0
}

// Is reports whether err is a server's error with one of the numbers.
func Is(err error, numbers ...Number) bool {
	return slices.Contains(numbers, Of(err))
}

// TableDenied reports whether the account lacks a privilege on a table, its
// columns or its database.
func TableDenied(err error) bool {
	return Is(err, DBAccessDenied, TableAccessDenied, ColumnAccessDenied)
}

// New returns the error that a server would give, with the number's SQLSTATE.
// Do not wrap it: ORMs look for the bare type.
func New(n Number, format string, args ...any) *mysql.MySQLError {
	return &mysql.MySQLError{Number: uint16(n), SQLState: [5]byte([]byte(n.state())), Message: fmt.Sprintf(format, args...)}
}
