package aggregate

import (
	"crypto/rand"
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// A template is SQL that holds for every call and shard: each of its arguments
// is an argument, and each listed table's name follows tableMark.

// argument stands for the call's argument with that index.
type argument int

// tableMark is in no caller's text.
var tableMark = rand.Text()

// whereHole stands for the statement's WHERE, which each place renders for itself.
var whereHole = sqltext.Expr{SQL: "[" + tableMark + "]", Args: []driver.Value{argumentsOfWhere{}}}

type argumentsOfWhere struct{}

// templateBinding renders a statement's text as a template.
func templateBinding(q *sqltext.Select) sqltext.Binding {
	args := make([]driver.Value, q.Params)
	for i := range args {
		args[i] = argument(i)
	}
	return sqltext.Binding{Args: args, Physical: func(logical string) string { return tableMark + logical }}
}

// address fills a template in, and addresses it to a place.
func (o *Operator) address(template sqltext.Expr, call *exec.Call, place scope.Place) exec.Target {
	where := o.text.Render(o.text.Where, place.Binding(call))
	e := sqltext.Expr{SQL: strings.Replace(template.SQL, whereHole.SQL, where.SQL, 1)}
	for _, t := range o.scope.Tables {
		e.SQL = strings.ReplaceAll(e.SQL, sqltext.Quote(tableMark+t.Name), sqltext.Quote(place.Physical(t.Name)))
	}
	for _, arg := range template.Args {
		switch arg := arg.(type) {
		case argument:
			e.Args = append(e.Args, call.Args[arg])
		case argumentsOfWhere:
			e.Args = append(e.Args, where.Args...)
		default:
			e.Args = append(e.Args, arg)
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
