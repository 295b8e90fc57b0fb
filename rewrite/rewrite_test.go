package rewrite_test

import (
	"database/sql/driver"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/rewrite"
)

var update = flag.Bool("update", false, "write the goldens again")

// TestGoldens runs the cases in testdata. A case is "-- " comments, a statement,
// directives, "----" and what each shard is sent, with the arguments. A case with
// no statement goes on with that of the case before, and its args, order and index.
//
//	> args [1, "a"]
//	> order a DESC NULL, b    the keys; NULL marks one that may be NULL
//	> index NAME
//	> having                  bounds go in HAVING
//	> shards 0 1              the default is 0
//	> add COLUMNS             or "only"
//
// These call After, and set Edit.Limit:
//
//	> after [1, null]         or "from", which includes that row
//	> limit 100
//
// These call the methods of Order. A CUT is start, end, before [1,2] or after [1,2].
//
//	> page CUT forward|backward skip 0 limit 100
//	> counted-page CUT forward|backward limit 100
//	> count CUT to CUT
//	> count-if-last CUT
func TestGoldens(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		golden, err := os.ReadFile(file)
		require.NoError(t, err)
		var got []string
		var q query
		for block := range strings.SplitSeq(strings.TrimSpace(string(golden)), "\n\n") {
			input, _, isCase := strings.Cut(block, "\n----")
			if isCase {
				input += "\n----\n" + q.run(t, input)
			}
			got = append(got, input)
		}
		text := strings.Join(got, "\n\n") + "\n"
		if *update {
			require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
			continue
		}
		require.Equal(t, string(golden), text, file)
	}
}

func values(t *testing.T, list string) (values []driver.Value) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(list), &values))
	return values
}

// query is what one case leaves to the next.
type query struct {
	sql   string
	args  []driver.Value
	order rewrite.Order
}

func (q *query) run(t *testing.T, input string) string {
	t.Helper()
	for strings.HasPrefix(input, "--") {
		_, input, _ = strings.Cut(input, "\n")
	}
	lines := strings.Split("\n"+input, "\n> ")
	if lines[0] != "" {
		*q = query{sql: lines[0][1:]}
	}
	var edit rewrite.Edit
	shards := []string{"0"}
	for _, line := range lines[1:] {
		switch directive, rest, _ := strings.Cut(line, " "); directive {
		case "args":
			q.args = values(t, rest)
		case "order":
			for key := range strings.SplitSeq(rest, ", ") {
				name, _, _ := strings.Cut(key, " ")
				q.order.Keys = append(q.order.Keys, rewrite.Key{Expr: rewrite.Expr{SQL: name}, Desc: strings.Contains(key, " DESC"), Nullable: strings.Contains(key, " NULL")})
			}
			edit.OrderBy = rewrite.OrderBy(q.order.Keys)
		case "index":
			edit.Index, q.order.Index = rest, rest
		case "having":
			q.order.Having = true
		case "shards":
			shards = strings.Fields(rest)
		case "add", "only":
			edit.Columns.SQL, edit.OnlyColumns = rest, directive == "only"
		case "after", "from":
			edit.Bound = rewrite.After(q.order.Keys, values(t, rest), directive == "from")
		case "limit":
			edit.Limit.SQL = rest
		default:
			edit = q.orderEdit(t, directive, rest)
		}
	}
	var sent []string
	for _, shard := range shards {
		edit.Table = func(logical string) string { return logical + "_" + shard }
		sent = append(sent, q.rewritten(t, edit))
	}
	return strings.Join(sent, "\n")
}

func (q *query) orderEdit(t *testing.T, method, operands string) rewrite.Edit {
	t.Helper()
	words := strings.NewReader(operands)
	scan := func(format string, into ...any) {
		_, err := fmt.Fscanf(words, format, into...)
		require.NoError(t, err, operands)
	}
	cut := func(format string) (c rewrite.Cut) {
		var side, key string
		scan(format, &side)
		require.Contains(t, []string{"start", "end", "before", "after"}, side)
		if side == "before" || side == "after" {
			scan("%s", &key)
			c.Key = values(t, key)
		}
		c.After = side == "after" || side == "end"
		return c
	}
	var way string
	var skip, limit uint64
	switch from := cut("%s"); method {
	case "page":
		scan("%s skip %d limit %d", &way, &skip, &limit)
		return q.order.Page(from, way == "backward", skip, limit)
	case "counted-page":
		scan("%s limit %d", &way, &limit)
		return q.order.CountedPage(from, way == "backward", limit)
	case "count":
		return q.order.Count(from, cut(" to %s"))
	default:
		require.Equal(t, "count-if-last", method)
		return q.order.CountIfLast(from)
	}
}

func (q *query) rewritten(t *testing.T, edit rewrite.Edit) string {
	t.Helper()
	s, err := rewrite.ParseSelect(q.sql, "orders", "items", "events")
	if err != nil {
		return err.Error()
	}
	e, err := s.Rewrite(q.args, edit)
	switch {
	case err != nil:
		return err.Error()
	case len(e.Args) == 0:
		return e.SQL
	}
	list, err := json.Marshal(e.Args)
	require.NoError(t, err)
	return fmt.Sprintf("%s   %s", e.SQL, list)
}

func ExampleSelect_Rewrite() {
	s, err := rewrite.ParseSelect("SELECT * FROM orders WHERE user_id = ? ORDER BY id LIMIT 100 OFFSET 9900", "orders")
	if err != nil {
		panic(err)
	}
	id := []rewrite.Key{{Expr: rewrite.Expr{SQL: "id"}}}
	page, err := s.Rewrite([]driver.Value{7}, rewrite.Edit{
		Table: func(string) string { return "orders_3" },
		Bound: rewrite.After(id, []driver.Value{81234}, false),
		Limit: rewrite.Expr{SQL: "100"},
	})
	fmt.Println(page.SQL, page.Args, err)
	// Output: SELECT * FROM `orders_3` AS orders WHERE (user_id = ?) AND id > ? ORDER BY id LIMIT 100 [7 81234] <nil>
}
