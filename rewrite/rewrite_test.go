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

// TestGoldens runs the cases in testdata. A case is a "-- " title, a statement,
// directives, "----" and what shard 0 of orders and items is sent. Directives:
//
//	> args [1, "a"]
//	> order a DESC NULL, b    the keys; NULL marks one that may be NULL
//	> after [1, null]         or "from", which includes that row
//	> limit 100
//	> add COLUMNS             or "only"
//	> index NAME
func TestGoldens(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		golden, err := os.ReadFile(file)
		require.NoError(t, err)
		var got []string
		for block := range strings.SplitSeq(strings.TrimSpace(string(golden)), "\n\n") {
			input, _, _ := strings.Cut(block, "\n----")
			got = append(got, input+"\n----\n"+rewritten(t, input))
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

func rewritten(t *testing.T, input string) string {
	t.Helper()
	_, input, _ = strings.Cut(input, "\n")
	lines := strings.Split(input, "\n> ")
	edit := rewrite.Edit{Table: func(logical string) string { return logical + "_0" }}
	var args []driver.Value
	var keys []rewrite.Key
	for _, line := range lines[1:] {
		switch directive, rest, _ := strings.Cut(line, " "); directive {
		case "args":
			args = values(t, rest)
		case "order":
			for key := range strings.SplitSeq(rest, ", ") {
				name, _, _ := strings.Cut(key, " ")
				keys = append(keys, rewrite.Key{Expr: rewrite.Expr{SQL: name}, Desc: strings.Contains(key, " DESC"), Nullable: strings.Contains(key, " NULL")})
			}
			edit.OrderBy = rewrite.OrderBy(keys)
		case "after", "from":
			edit.Bound = rewrite.After(keys, values(t, rest), directive == "from")
		case "limit":
			edit.Limit.SQL = rest
		case "add", "only":
			edit.Columns.SQL, edit.OnlyColumns = rest, directive == "only"
		case "index":
			edit.Index = rest
		default:
			require.Fail(t, "unknown directive", line)
		}
	}
	s, err := rewrite.ParseSelect(lines[0], "orders", "items", "events")
	if err != nil {
		return err.Error()
	}
	e, err := s.Rewrite(args, edit)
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
