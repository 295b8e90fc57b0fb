package scan

import (
	"crypto/sha256"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Signature is equal for two queries only if they mean the same. Cursor tokens
// hold part of one, so what goes into Scan.Identity must never change.
type Signature [sha256.Size]byte

// template is SQL in a canonical form, cut at its placeholders. The form
// ignores spacing, comments, letter case, backquotes, the table's name in front
// of a column when there is one table, and whether a plain value is an argument.
type template struct {
	parts  []string
	params []int // between the parts
}

func newTemplate(q *sqltext.Select, s *scope.Scope, pieces ...piece) template {
	var t template
	var text strings.Builder
	only := ""
	if oneTable(q, s) {
		only = s.Top.Items[0].Name
	}
	add := func(from *sqltext.Statement, span sqltext.Span, slots []driver.Value) {
		for i := span.From; i < span.To; i++ {
			switch name := strings.ToLower(from.Name(i)); {
			case only != "" && from.Name(i) == only && from.Is(i+1, "."):
				i++
				continue
			case from.Tokens[i].Kind == sqltext.Param:
				slot, _ := slots[from.ParamsBefore(i)].(sqltext.Slot)
				t.parts, t.params = append(t.parts, text.String()), append(t.params, int(slot))
				text.Reset()
			case name != "" && (from.Tokens[i].Kind == sqltext.Word || name != "null" && name != "true" && name != "false"):
				text.WriteString(name)
			default:
				text.WriteString(from.Text(sqltext.Span{From: i, To: i + 1}))
			}
			text.WriteByte(0)
		}
	}
	slots := sqltext.Slots(q.Params)
	for _, p := range pieces {
		own := sqltext.Scan(p.text, sqltext.Names{})
		add(own, own.All(), p.slots)
		add(q.Statement, p.span, slots)
	}
	t.parts = append(t.parts, text.String())
	return t
}

// oneTable reports whether the query reads one sharded or broadcast table, and no subquery.
func oneTable(q *sqltext.Select, s *scope.Scope) bool {
	return len(q.Refs) == 1 && s.Unsharded == "" && q.Keyword == 0 && len(s.Top.Items) == 1 && s.Top.Items[0].Table != nil
}

func (t *template) append(text []byte, args []driver.Value) []byte {
	for i, param := range t.params {
		text = appendArg(append(text, t.parts[i]...), args[param])
	}
	return append(append(text, t.parts[len(t.params)]...), 1)
}

func appendArg(text []byte, arg driver.Value) []byte {
	switch v := arg.(type) {
	case int64:
		return strconv.AppendInt(text, v, 10)
	case uint64:
		return strconv.AppendUint(text, v, 10)
	case string:
		if !strings.ContainsAny(v, "'\\\x00\x01") {
			return append(append(append(text, '\''), v...), '\'')
		}
		return strconv.AppendQuote(append(text, '?'), v)
	case []byte:
		return fmt.Appendf(text, "?x%x %t", v, v == nil)
	case json.RawMessage:
		return fmt.Appendf(text, "?j%x %t", []byte(v), v == nil)
	case time.Time:
		return v.UTC().AppendFormat(append(text, '?'), time.RFC3339Nano)
	case sqltext.Fill:
		text = strconv.AppendQuote(append(text, '?', '('), v.SQL)
		for _, arg := range v.Args {
			text = appendArg(append(text, 0), arg)
		}
		return append(text, ')')
	}
	return fmt.Appendf(text, "?%T %v", arg, arg)
}

// Filter stands for the rows that a query selects: its WITH, FROM and WHERE,
// and for a Grouped one its GROUP BY and HAVING.
type Filter struct {
	scope  *scope.Scope
	text   template
	traits sqltext.Traits
	// Whole is the table, if the filter selects all of one.
	Whole *scope.Table
}

// NewFilter returns the filter of q, whose top block is local.
func NewFilter(q *sqltext.Select, s *scope.Scope) Filter { return newFilter(q, s) }

// newFilter is NewFilter with the clauses, if any, that make groups of the rows.
func newFilter(q *sqltext.Select, s *scope.Scope, grouping ...piece) Filter {
	where := q.Where
	for !where.Empty() && q.Is(where.From, "(") && q.Next(where.From) == where.To {
		where = q.Inside(where.From)
	}
	from := piece{text: "FROM", span: q.From}
	f := Filter{scope: s, traits: q.Traits(sqltext.Span{From: q.From.From, To: max(q.From.To, q.Where.To)})}
	if with := q.Traits(sqltext.Span{To: q.Keyword}); !with.Stable() && f.traits.Random == "" {
		f.traits = with
	}
	for i := range q.Tokens {
		if q.Is(i, "SKIP") && q.Is(i+1, "LOCKED") {
			f.traits.Connection = "SKIP LOCKED" // its rows depend on what others hold
		}
	}
	if oneTable(q, s) {
		from = piece{text: "FROM " + sqltext.Quote(s.Tables[0].Name)}
		if where.Empty() && len(grouping) == 0 {
			f.Whole = s.Tables[0]
		}
	}
	f.text = newTemplate(q, s, append([]piece{{span: sqltext.Span{To: q.Keyword}}, from, {text: "WHERE", span: where}}, grouping...)...)
	return f
}

// Stable reports whether the rows depend only on the tables and the arguments.
func (f *Filter) Stable() bool { return f.traits.Stable() }

// Signature stands for the rows that the filter selects with args, under the
// present definitions and settings.
func (f *Filter) Signature(args []driver.Value) Signature {
	text := append(f.text.append(make([]byte, 0, 512), args), f.scope.Settings.Key...)
	for _, t := range f.scope.Tables {
		text = append(text, t.Def.Fingerprint...)
	}
	return sha256.Sum256(text)
}

// Signature stands for the scan's rows in their order or, if flipped, in the
// opposite order. Filter is the signature of its Filter.
func (s *Scan) Signature(filter Signature, flipped bool) Signature {
	return sha256.Sum256(s.appendOrder(append(make([]byte, 0, 256), filter[:]...), flipped))
}

// Identity is like Signature, but outlives a change of the table's other
// columns, of the server's version and of settings.
func (s *Scan) Identity() Signature {
	return sha256.Sum256(s.appendOrder(s.Filter.text.append(nil, s.Call.Args), false))
}

func (s *Scan) appendOrder(text []byte, flipped bool) []byte {
	for i := range s.ordering {
		key := &s.Order.Keys[i]
		text = strconv.AppendBool(append(s.ordering[i].append(text, s.Call.Args), key.Signature()...), key.Desc != flipped)
	}
	return text
}
