package backend

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// wire is a go-sql-driver connection. Its methods without a context are used,
// since those with one cost two goroutine switches a call, and answer a
// cancellation by closing the socket while the server works on.
type wire interface {
	driver.Conn
	driver.QueryerContext
	driver.SessionResetter
	driver.Validator
	Query(query string, args []driver.Value) (driver.Rows, error)
	Exec(query string, args []driver.Value) (driver.Result, error)
}

// link is one connection to a server.
type link struct {
	wire wire
	// sever closes the socket. It may be called while another goroutine reads.
	sever    context.CancelFunc
	facts    facts
	settings *Settings // before any SET
}

// facts are what a connection learns of its server and itself.
type facts struct {
	id                uint64 // CONNECTION_ID()
	server            string // tells servers apart
	booted, connected uint64 // by the server's clock, in seconds
	maxConnections    int
	maxPrepared       int
	rollbackOnTimeout bool
}

// UUID_SHORT() holds the second at which the server started.
const factsColumns = "CONNECTION_ID(), CAST(CONCAT_WS(':', @@hostname, @@port, @@server_id, @@datadir) AS BINARY), " +
	"UUID_SHORT() >> 24 & 0xffffffff, UNIX_TIMESTAMP(), " +
	"IF(@@max_user_connections > 0, LEAST(@@max_user_connections, @@max_connections), @@max_connections), " +
	"@@max_prepared_stmt_count, @@innodb_rollback_on_timeout + 0"

const factsCount = 7

// sameBoot reports whether a connection id of other's means the same to this
// connection. After a restart or a failover it would name a stranger.
func (f *facts) sameBoot(other *facts) bool {
	return f.server == other.server && (f.booted == other.booted || f.booted < other.connected)
}

// dial opens a link and refuses a server that the driver cannot work with.
func dial(ctx context.Context, src *source) (*link, error) {
	inner, err := src.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	w, ok := inner.(wire)
	if !ok {
		_ = inner.Close()
		return nil, errors.New("this version of go-sql-driver/mysql is not supported")
	}
	life, sever := context.WithCancel(context.Background())
	l := &link{wire: w, sever: sever}
	stop := context.AfterFunc(ctx, sever)
	err = l.greet(life, src)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) greet(life context.Context, src *source) error {
	// go-sql-driver watches a query's context until its rows are closed. These
	// never are, so cancelling life closes the socket, whatever dialer made it.
	rows, err := l.wire.QueryContext(life, "SELECT "+factsColumns+", "+settingsColumns+" LIMIT 1", nil)
	if err != nil {
		return err
	}
	all, err := readText(rows.Next, len(rows.Columns()))
	if err != nil {
		return err
	}
	if len(all) != 1 {
		return errors.New("the server did not report its settings")
	}
	row := all[0]
	l.facts = facts{
		id: number(row[0]), server: row[1], booted: number(row[2]), connected: number(row[3]),
		maxConnections: count(row[4]), maxPrepared: count(row[5]), rollbackOnTimeout: row[6] == "1",
	}
	l.settings = parseSettings(row[factsCount:])
	if err := l.settings.Check(); err != nil {
		var refused *fault.RefusedError
		if errors.As(err, &refused) {
			refused.Construct += " on source " + src.name
		}
		return err
	}

	// A merge leaves a stream unread for as long as other shards have the next
	// rows, which the default of a minute would take for a dead client.
	setup := "SET completion_type = 0, net_write_timeout = 86400"
	for name := range src.config.Params {
		if strings.HasSuffix(strings.ToLower(name), "net_write_timeout") {
			setup = "SET completion_type = 0"
		}
	}
	_, err = l.wire.Exec(setup, nil)
	return err
}

func (l *link) close() {
	_ = l.wire.Close() // The link is given up either way.
	l.sever()
}

// readText reads the remaining rows as text. NULL is the empty string.
func readText(next func([]driver.Value) error, width int) ([][]string, error) {
	var all [][]string
	values := make([]driver.Value, width)
	for {
		if err := next(values); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		row := make([]string, width)
		for i, value := range values {
			switch value := value.(type) {
			case nil:
			case []byte:
				row[i] = string(value)
			default:
				row[i] = fmt.Sprint(value)
			}
		}
		all = append(all, row)
	}
}

// number reads an unsigned integer that a server printed.
func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

// count is number for a value that fits an int.
func count(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
