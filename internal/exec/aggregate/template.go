package aggregate

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// A template is SQL that holds for every call and shard: each of its arguments
// is a slot, and each sharded or broadcast table's name follows tableMark.

// tableMark is in no caller's text.
var tableMark = rand.Text()

// templateBinding renders a statement's text as a template.
func templateBinding(q *sqltext.Select) sqltext.Binding {
	return sqltext.Binding{Args: sqltext.Slots(q.Params), Physical: func(logical string) string { return tableMark + logical }}
}

// address fills a template in, and addresses it to a place.
func (o *Operator) address(template sqltext.Expr, call *exec.Call, place scope.Place) exec.Target {
	e := sqltext.Expr{SQL: template.SQL, Args: sqltext.Bind(template.Args, call.Args)}
	for _, t := range o.scope.Tables {
		e.SQL = strings.ReplaceAll(e.SQL, sqltext.Quote(tableMark+t.Name), sqltext.Quote(place.Physical(t.Name)))
	}
	return call.Target(place, e)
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
