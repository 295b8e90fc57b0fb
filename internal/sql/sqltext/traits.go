package sqltext

import (
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

// Traits says what a piece of a statement depends on besides its tables and
// arguments. Each field names the first such construct, or is "".
type Traits struct {
	// Clock is NOW() and its like: constant within a statement.
	Clock string
	// Random is RAND(), UUID() and their like: new at each evaluation.
	Random string
	// UserVariable is a read of, or an assignment to, @name.
	UserVariable string
	// Assignment is @name := ....
	Assignment string
	// Connection is what differs between sources or connections: DATABASE(),
	// @@name, GET_LOCK(), ROW_COUNT() and their like.
	Connection string
}

// Stable reports whether the piece gives the same answer whenever it runs on
// the same rows.
func (t Traits) Stable() bool { return t == Traits{} }

// Traits returns what the tokens of span depend on.
func (s *Statement) Traits(span Span) Traits {
	var t Traits
	note := func(field *string, construct string) {
		if *field == "" {
			*field = construct
		}
	}
	for i := span.From; i < span.To; i++ {
		token := s.Tokens[i]
		if token.Kind != Variable && token.Kind != Word {
			continue
		}
		text := s.TextAt(i)
		switch {
		case strings.HasPrefix(text, "@@"):
			note(&t.Connection, text)
		case token.Kind == Variable:
			note(&t.UserVariable, text)
			if s.Is(i+1, ":") {
				note(&t.Assignment, text)
			}
		case s.Is(i, "CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME", "LOCALTIME", "LOCALTIMESTAMP",
			"UTC_TIMESTAMP", "UTC_DATE", "UTC_TIME"):
			note(&t.Clock, strings.ToUpper(text))
		case s.Is(i, "CURRENT_USER", "CURRENT_ROLE"):
			note(&t.Connection, strings.ToUpper(text))
		case s.Is(i, "NEXT", "PREVIOUS") && s.Is(i+1, "VALUE") && s.Is(i+2, "FOR"):
			note(&t.Connection, strings.ToUpper(text)+" VALUE FOR")
		case !s.Is(i+1, "("):
		case s.Is(i, "NOW", "CURDATE", "CURTIME"), s.Is(i, "UNIX_TIMESTAMP") && s.Is(i+2, ")"):
			note(&t.Clock, strings.ToUpper(text)+"()")
		case s.Is(i, "RAND", "UUID", "UUID_SHORT", "SYS_GUID", "SYSDATE", "RANDOM_BYTES", "SLEEP"):
			note(&t.Random, strings.ToUpper(text)+"()")
		case s.Is(i, "DATABASE", "SCHEMA", "USER", "SESSION_USER", "SYSTEM_USER", "CONNECTION_ID", "VERSION",
			"LAST_INSERT_ID", "ROW_COUNT", "FOUND_ROWS", "GET_LOCK", "RELEASE_LOCK", "RELEASE_ALL_LOCKS",
			"IS_FREE_LOCK", "IS_USED_LOCK", "LOAD_FILE", "NEXTVAL", "LASTVAL", "SETVAL") && !s.Is(i-1, "INTO"):
			note(&t.Connection, strings.ToUpper(text)+"()")
		}
	}
	return t
}

// UnknownFunction returns the name of a function in node that is not known to
// be built in, or "". A stored function may read tables that lie elsewhere.
func UnknownFunction(node sqlparser.SQLNode) string {
	unknown := ""
	Walk(node, func(n sqlparser.SQLNode) bool {
		if f, ok := n.(*sqlparser.FuncExpr); ok && (f.Qualifier.NotEmpty() || !builtIn(f.Name.Lowered())) {
			unknown = f.Name.String()
		}
		return unknown == ""
	})
	return unknown
}

func builtIn(name string) bool {
	return functions[name] || strings.HasPrefix(name, "st_") || strings.HasPrefix(name, "mbr")
}

// functions holds the built-in scalar functions that the parser has no node of
// their own for.
var functions = func() map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(`
		abs acos adddate addtime aes_decrypt aes_encrypt ascii asin atan atan2 benchmark bin bin_to_uuid bit_count
		bit_length ceil ceiling char_length character_length charset chr coalesce coercibility collation compress
		concat concat_ws connection_id conv convert_tz cos cot crc32 crc32c curdate current_date current_role
		current_time current_timestamp current_user curtime database date date_format datediff day dayname
		dayofmonth dayofweek dayofyear degrees elt exp export_set field find_in_set floor format format_bytes
		found_rows from_base64 from_days from_unixtime get_format greatest hex hour if ifnull inet6_aton inet6_ntoa
		inet_aton inet_ntoa instr is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6 is_uuid isnull json_compact
		json_detailed json_equals json_exists json_loose json_normalize json_query last_day last_insert_id lcase
		least left length lengthb ln localtime localtimestamp log log10 log2 lower lpad ltrim make_set makedate
		maketime md5 microsecond mid minute mod month monthname natural_sort_key now nullif nvl nvl2 oct
		octet_length ord period_add period_diff pi pow power quarter quote radians rand random_bytes repeat replace
		reverse right round row_count rpad rtrim schema sec_to_time second session_user sformat sha sha1 sha2 sign
		sin sleep soundex space sqrt str_to_date strcmp subdate substr substring substring_index subtime sys_guid
		sysdate system_user tan time time_format time_to_sec timediff timestamp to_base64 to_char to_days to_seconds
		truncate ucase uncompress uncompressed_length unhex unix_timestamp upper user utc_date utc_time
		utc_timestamp uuid uuid_short uuid_to_bin version week weekday weekofyear year yearweek`) {
		set[name] = true
	}
	return set
}()
