package redact

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"
)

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
