package backend

import (
	"context"
	"database/sql/driver"
	"errors"
	"net"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

var (
	errDiscarded = errors.New("the connection was closed")
	errRowsTaken = errors.New("shardmysql: the rows were closed when their transaction or statement ended")
)

// notExecuted reports whether a link failed before the server could run the statement.
func notExecuted(err error) bool {
	return errors.Is(err, driver.ErrBadConn)
}

// linkError names the source. It hides driver.ErrBadConn, on which database/sql
// would run the whole statement again.
func (c *Conn) linkError(err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		err = mysql.ErrInvalidConn
	}
	return &fault.SourceError{Source: c.source.name, Err: err}
}

// classify notes what an error of go-sql-driver means for the link and its
// transaction, and returns the error for the caller.
func (c *Conn) classify(err error) error {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		if c.wire.IsValid() && !brokeLink(err) {
			return err // such as a wrong number of arguments
		}
		c.lost = c.linkError(err)
		if !notExecuted(err) {
			c.abandon(c.link)
		}
		return c.lost
	}

	number := errno.Number(server.Number)
	if !c.wire.IsValid() || number == errno.ServerShutdown || number == errno.ConnectionKilled && c.MariaDB() ||
		(number == errno.SessionWasKilled || number == errno.ClientInteractionTimeout) && !c.MariaDB() {
		c.lost = c.linkError(err)
		if number == errno.NetPacketTooLarge {
			return err
		}
		return c.lost
	}
	if c.endsTransaction(server) {
		c.rolledBack = err
	}
	return err
}

func brokeLink(err error) bool {
	if _, ok := errors.AsType[net.Error](err); ok {
		return true
	}
	for _, known := range []error{
		driver.ErrBadConn, context.Canceled, mysql.ErrInvalidConn, mysql.ErrMalformPkt,
		mysql.ErrPktSync, mysql.ErrPktSyncMul, mysql.ErrBusyBuffer,
	} {
		if errors.Is(err, known) {
			return true
		}
	}
	return false
}

// endsTransaction reports whether the server rolled back more than the statement.
func (c *Conn) endsTransaction(err *mysql.MySQLError) bool {
	switch errno.Number(err.Number) {
	case errno.LockDeadlock, errno.LockTableFull, errno.CheckRead, errno.XARollback, errno.XATimeout, errno.XADeadlock:
		return true
	case errno.LockWaitTimeout:
		return c.facts.rollbackOnTimeout
	}
	return string(err.SQLState[:2]) == "40"
}

// SurvivesNoWait reports whether a transaction goes on after NOWAIT has met a lock. MariaDB takes that for a timeout.
func (c *Conn) SurvivesNoWait() bool { return !c.MariaDB() || !c.facts.rollbackOnTimeout }
