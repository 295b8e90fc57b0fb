package dml

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// A selected value reaches its shard as an argument, which has lost the value's
// type. Wherever a server could store the two differently, the write is refused.

// argument returns a value of a result in the form that an argument takes.
func argument(column value.Field, value driver.Value) driver.Value {
	switch v := value.(type) {
	case float32:
		return float64(v)
	case []byte:
		if column.Type == "BIT" {
			var n uint64
			for _, b := range v {
				n = n<<8 | uint64(b)
			}
			return n
		}
		if !isBytes(column) {
			return string(v)
		}
	}
	return value
}

func isBytes(column value.Field) bool {
	return column.ValueType().Class() == value.Binary || column.Type == "GEOMETRY"
}

// checkSelected refuses the rows of a query unless the columns that they go to
// would store them as they are.
func (b *batch) checkSelected(ctx context.Context, source sqltext.Expr, from []selected, to []*schema.Column, rows [][]driver.Value) error {
	var documents, times []string
	for i, column := range from {
		if err := checkConversion(column, to[i]); err != nil {
			return err
		}
		some := func(test func([]byte) bool) bool {
			return slices.ContainsFunc(rows, func(row []driver.Value) bool {
				value, ok := row[i].([]byte)
				return ok && test(value)
			})
		}
		if err := b.checkCharacters(column.Field, to[i], some); err != nil {
			return err
		}
		// As text, zero is the year 2000.
		if column.Type == "DECIMAL" && to[i].Type == "year" && some(func(v []byte) bool { return strings.HasPrefix(strings.TrimPrefix(string(v), "-"), "0") }) {
			return fault.Refuse("copy a DECIMAL below 1 to the YEAR column "+to[i].Name+" across shards", "CAST it AS SIGNED")
		}
		if column.Type == "JSON" && to[i].Type == "json" && some(typedJSON.Match) {
			documents = append(documents, losesAsText("c"+strconv.Itoa(i)))
		}
		if to[i].Type == "timestamp" && (column.Type == "TIMESTAMP" || column.Type == "DATETIME") && !b.table.settings.FixedZone() {
			for _, row := range rows {
				if local, ok := argument(column.Field, row[i]).(string); ok && !strings.HasPrefix(local, "0") {
					times = append(times, local)
				}
			}
		}
	}
	if err := checkDocuments(ctx, b.call, source, len(from), documents); err != nil {
		return err
	}
	return checkTimes(ctx, b.call, times)
}

// checkConversion refuses a type that a server converts otherwise than its argument.
func checkConversion(from selected, to *schema.Column) error {
	form := formOf(to)
	number := form == numberForm || form == floatForm
	if from.quotient && !number || !from.storesAlike(to) {
		return refuseQuotient()
	}
	var differs bool
	switch from.Type {
	case "BOOLEAN":
		return fault.Refuse("copy a TINYINT(1) value to the column "+to.Name+" across shards, since tinyInt1IsBool makes it true or false", "add 0 to it")
	case "ENUM", "SET", "DATETIME", "TIMESTAMP", "JSON":
		differs = number
	case "DATE", "TIME":
		differs = number || form == timeForm && (from.Type == "TIME") != (to.Type == "time")
	case "BIT", "FLOAT":
		differs = !number
	case "DECIMAL", "UNSIGNED BIGINT":
		differs = slices.Contains([]string{"bit", "enum", "set", "json"}, to.Type) || from.Type == "DECIMAL" && form == timeForm && to.Type != "time"
	default: // X'31' is 49 as a literal, and 1 in a column
		differs = isBytes(from.Field) && number && to.Type != "bit"
	}
	if differs {
		return fault.Refuse("copy a "+from.Type+" value to the "+strings.ToUpper(to.Type)+" column "+to.Name+" across shards", "CAST it to the column's type")
	}
	return nil
}

// checkCharacters refuses text that the connection's character set may have
// changed. Some reports whether any value passes a test.
func (b *batch) checkCharacters(from value.Field, to *schema.Column, some func(func([]byte) bool) bool) error {
	sent, form := b.table.settings.ResultsCharset, formOf(to)
	// A server sends ? for each character that the connection's character set lacks.
	if !isBytes(from) && sent != "utf8mb4" && form == textForm && charsetOf(to) != sent && some(func(v []byte) bool { return slices.Contains(v, '?') }) {
		return fault.Refuse("copy text to the column "+to.Name+" across shards in the character set "+sent+", which may lack some of its characters",
			"connect with charset=utf8mb4")
	}
	// Between text and bytes a server converts nothing.
	recoded := isBytes(from) && form == textForm && charsetOf(to) != sent || !isBytes(from) && from.Type != "BIT" && from.Type != "JSON" && form == bytesForm && b.readsTables()
	if recoded && some(func(v []byte) bool { return !value.IsASCII(string(v)) }) {
		return fault.Refuse("copy a "+from.Type+" value that is not ASCII to the "+strings.ToUpper(to.Type)+" column "+to.Name+" across shards",
			"CAST it AS BINARY, or CONVERT it USING the column's character set")
	}
	return nil
}

// typedJSON matches the text of any document with a decimal, a time or bytes in it.
var typedJSON = regexp.MustCompile(`\d[-.:]\d|\d{19}|base64:`)

// checkDocuments runs a query of a width again, to see that no row meets one of
// the conditions on its columns c0, c1 ...
func checkDocuments(ctx context.Context, call *exec.Call, source sqltext.Expr, width int, conditions []string) error {
	if len(conditions) == 0 {
		return nil
	}
	names := make([]string, width)
	for i := range names {
		names[i] = "c" + strconv.Itoa(i)
	}
	found, err := inputReader{call: call}.query(ctx, source.Wrap("WITH _selected ("+strings.Join(names, ", ")+") AS (",
		") SELECT 1 FROM _selected WHERE "+strings.Join(conditions, " OR ")+" LIMIT 1"))
	if err == nil && len(found.rows) > 0 {
		return fault.Refuse("copy JSON across shards that its text would not give back, as with a DECIMAL or a date in it", "CAST it AS CHAR, to store what its text says")
	}
	return err
}

// repeatedTimes finds, in a JSON array of local times, one that stands for two
// instants. Clocks go back by half an hour, one or two.
const repeatedTimes = `SELECT 1 FROM JSON_TABLE(?, '$[*]' COLUMNS (t DATETIME(6) PATH '$')) AS times,
  (SELECT 1800 AS s UNION ALL SELECT 3600 UNION ALL SELECT 7200) AS shifts
  WHERE t IN (FROM_UNIXTIME(UNIX_TIMESTAMP(t) + s), FROM_UNIXTIME(UNIX_TIMESTAMP(t) - s)) LIMIT 1`

// checkTimes refuses local times that do not tell which TIMESTAMP they came from.
func checkTimes(ctx context.Context, call *exec.Call, times []string) error {
	slices.Sort(times)
	for chunk := range slices.Chunk(slices.Compact(times), 10*listLength) {
		list, _ := json.Marshal(chunk) // strings always encode
		found, err := read(ctx, call, exec.Target{Statement: call.Statement(sqltext.Expr{SQL: repeatedTimes, Args: []driver.Value{string(list)}})})
		if err != nil {
			return err
		}
		if len(found) > 0 {
			return fault.Refuse("copy a TIMESTAMP to a write across shards, since daylight saving repeats its hour", "use a time_zone without daylight saving, such as '+00:00'")
		}
	}
	return nil
}
