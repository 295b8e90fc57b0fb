// Package redact describes statements and errors without the values in them,
// for logs and traces.
package redact

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// SQL returns a statement on one line, with no comments and with ? for each
// literal. Some libraries write all their arguments into the text.
func SQL(sql string) string {
	var text strings.Builder
	end, inNumber := 0, false
	for i, token := range sqltext.Scan(sql, sqltext.Names{}).Tokens {
		word := sql[token.Start:token.End]
		numeric := '0' <= word[0] && word[0] <= '9'
		if token.Start > end {
			inNumber = false
			if i > 0 {
				text.WriteByte(' ')
			}
		}
		end = token.End
		switch {
		case inNumber && (numeric || word == "."):
			continue
		case numeric || token.Kind == sqltext.String:
			text.WriteByte('?')
		default:
			text.WriteString(word)
		}
		inNumber = numeric
	}
	return text.String()
}

// Error returns the kind of an error: a server's error number, or one word.
// Messages quote values, as in "Duplicate entry 'ann@example.com'".
func Error(err error) string {
	switch {
	case is[*fault.RefusedError](err):
		return "refused"
	case is[*fault.InDoubtError](err):
		return "in-doubt"
	case is[*fault.AbortedError](err):
		return "aborted"
	case is[*fault.WaitTimeoutError](err):
		return "wait-timeout"
	case errors.Is(err, context.Canceled):
		return "canceled"
	case errors.Is(err, context.DeadlineExceeded):
		return "deadline"
	case is[*fault.SourceError](err):
		return "source"
	}
	if number := errno.Of(err); number != 0 {
		return strconv.Itoa(int(number))
	}
	return "other"
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Args returns arguments as text, for those who ask to see them. Bytes that are
// not UTF-8 are in hexadecimal, since exporters reject them.
func Args(args []driver.NamedValue) []string {
	texts := make([]string, len(args))
	for i, arg := range args {
		switch v := arg.Value.(type) {
		case nil:
			texts[i] = "NULL"
		case time.Time:
			texts[i] = v.Format(time.RFC3339Nano)
		case []byte, json.RawMessage, string:
			if texts[i] = fmt.Sprintf("%s", v); !utf8.ValidString(texts[i]) {
				texts[i] = fmt.Sprintf("0x%x", v)
			}
		default:
			texts[i] = fmt.Sprint(v)
		}
	}
	return texts
}
