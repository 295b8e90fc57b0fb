package aggregate

import (
	"crypto/rand"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/run"
	"github.com/shardmysql/shardmysql/internal/scope"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// A template is SQL that holds for every call and shard: each of its arguments
// is an argument, and each listed table's name follows tableMark.

// argument stands for the call's argument with that index.
type argument int

// tableMark is in no caller's text.
var tableMark = rand.Text()

// templateBinding renders a statement's text as a template.
func templateBinding(q *sqltext.Select) sqltext.Binding {
	args := make([]driver.Value, q.Params)
	for i := range args {
		args[i] = argument(i)
	}
	return sqltext.Binding{Args: args, Physical: func(logical string) string { return tableMark + logical }}
}

// address fills a template in, and addresses it to a place.
func address(template sqltext.Expr, s *scope.Scope, call *run.Call, place scope.Place) run.Target {
	e := sqltext.Expr{SQL: template.SQL, Args: slices.Clone(template.Args)}
	for _, t := range s.Tables {
		e.SQL = strings.ReplaceAll(e.SQL, sqltext.Quote(tableMark+t.Name), sqltext.Quote(place.Physical(t.Name)))
	}
	for i, arg := range e.Args {
		if index, ok := arg.(argument); ok {
			e.Args[i] = call.Args[index]
		}
	}
	return place.Target(call, e)
}

// identity is equal for two templates that differ at most in spacing, comments
// and the letter case of keywords.
func identity(template sqltext.Expr) string {
	text := sqltext.Scan(template.SQL, sqltext.Names{})
	var id []byte
	for _, token := range text.Tokens {
		word := text.SQL[token.Start:token.End]
		if token.Kind == sqltext.Word && !strings.HasPrefix(word, "0") {
			word = strings.ToUpper(word)
		}
		id = append(append(id, word...), ' ')
	}
	return string(fmt.Append(id, template.Args))
}

// readable returns a template as a message shows it.
func readable(template sqltext.Expr) string {
	return strings.NewReplacer(tableMark, "", "`", "").Replace(template.SQL)
}

func plain(sql string) sqltext.Expr { return sqltext.Expr{SQL: sql} }
