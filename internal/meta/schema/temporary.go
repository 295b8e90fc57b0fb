package schema

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

var typeParts = regexp.MustCompile(`^(\w*)(?:\((\d+)(?:,(\d+))?\))?`)

// temporaryTable returns the columns of a temporary table of the session's
// pinned connection, or nil if it has none of that name. information_schema
// does not list such tables, and they hide a lasting one of the same name.
func temporaryTable(ctx context.Context, s *session.Session, name string) (*Table, error) {
	lease, err := s.Lease(ctx, session.Request{Sources: []int{0}})
	if err != nil {
		return nil, err
	}
	defer lease.Release()

	def := &Table{}
	err = eachRow(ctx, lease.Conn(0), "SHOW CREATE TABLE "+sqltext.Quote(name), func(r row) {
		def.Temporary = strings.HasPrefix(r.text("CREATE TABLE"), "CREATE TEMPORARY")
	})
	if errno.Of(err) != 0 {
		return nil, nil
	}
	if err != nil || !def.Temporary {
		return nil, err
	}
	err = eachRow(ctx, lease.Conn(0), "SHOW FULL COLUMNS FROM "+sqltext.Quote(name), func(r row) {
		def.Columns = append(def.Columns, shownColumn(r))
	})
	if err != nil {
		return nil, err
	}
	def.seal()
	return def, nil
}

// shownColumn takes a row of SHOW FULL COLUMNS.
func shownColumn(r row) Column {
	extra := strings.TrimPrefix(r.text("EXTRA"), "NULL") // MySQL writes that word for none
	c := newColumn(r.text("FIELD"), r.text("TYPE"), extra)
	c.Nullable = r.text("NULL") == "YES"
	c.Collation = r.text("COLLATION")
	c.Charset, _, _ = strings.Cut(c.Collation, "_")
	parts := typeParts.FindStringSubmatch(c.FullType)
	c.Type = parts[1]
	size, _ := strconv.Atoi(parts[2]) // absent is zero
	c.Scale, _ = strconv.Atoi(parts[3])
	switch c.Type {
	case "char", "varchar", "binary", "varbinary":
		c.Length = int64(size)
	case "datetime", "timestamp", "time":
		c.Scale = size
	case "tinytext", "tinyblob":
		c.Length = 1<<8 - 1
	case "text", "blob":
		c.Length = 1<<16 - 1
	case "mediumtext", "mediumblob":
		c.Length = 1<<24 - 1
	case "longtext", "longblob":
		c.Length = 1<<32 - 1
	default:
		c.Precision = size
	}
	return c
}
