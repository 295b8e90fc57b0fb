package schema

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// server asks one source about its tables.
type server struct {
	conn   *backend.Conn
	source int
	names  *Names
}

// row is one row of a result, valid during the call that it is passed to.
type row struct {
	index  map[string]int // by column name in upper case
	values []driver.Value
}

// value returns nil for NULL, and for a column that this kind of server lacks.
func (r row) value(column string) driver.Value {
	if i, ok := r.index[column]; ok {
		return r.values[i]
	}
	return nil
}

func (r row) text(column string) string {
	switch v := r.value(column).(type) {
	case nil:
		return ""
	case []byte:
		return string(v)
	default:
		return fmt.Sprint(v)
	}
}

func (r row) number(column string) int64 {
	n, _ := strconv.ParseInt(r.text(column), 10, 64) // NULL is zero
	return n
}

func eachRow(ctx context.Context, conn *backend.Conn, query string, visit func(row)) (err error) {
	rows, err := conn.Query(ctx, backend.Statement{SQL: query})
	if err != nil {
		return err
	}
	defer func() {
		if closing := rows.Close(); err == nil {
			err = closing
		}
	}()
	r := row{index: map[string]int{}, values: make([]driver.Value, len(rows.Names()))}
	for i, name := range rows.Names() {
		r.index[strings.ToUpper(name[strings.LastIndexByte(name, '.')+1:])] = i // columnsWithAlias adds the table
	}
	for {
		if err := rows.Next(r.values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit(r)
	}
}

// EveryRow ends a query so that no sql_select_limit can cut it short.
const EveryRow = " LIMIT 18446744073709551615"

// each runs a query whose %[1]s stands for the list of tables, and visits the
// rows by their TABLE_NAME. The query selects @@lower_case_table_names as FOLDED.
func (srv server) each(ctx context.Context, query string, tables []string, visit func(table string, r row)) error {
	literals := make([]string, len(tables))
	exact := make(map[string]string, len(tables))
	folded := make(map[string]string, len(tables))
	for i, table := range tables {
		literals[i] = Literal(table)
		exact[table], folded[strings.ToLower(table)] = table, table
	}
	return eachRow(ctx, srv.conn, fmt.Sprintf(query, strings.Join(literals, ","))+EveryRow, func(r row) {
		table, ok := exact[r.text("TABLE_NAME")]
		if !ok && r.number("FOLDED") != 0 {
			table, ok = folded[strings.ToLower(r.text("TABLE_NAME"))]
		}
		if ok {
			visit(table, r)
		}
	})
}

// Literal writes a name as a string that reads the same under any sql_mode and
// character set.
func Literal(name string) string { return "_utf8mb4 X'" + hex.EncodeToString([]byte(name)) + "'" }
