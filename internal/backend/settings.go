package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// Settings are the server variables that decide what a statement means.
type Settings struct {
	MariaDB                    bool
	Version, SQLMode, TimeZone string
	// SystemTimeZone says what a TimeZone of SYSTEM stands for: "UTC", or else its offsets.
	SystemTimeZone                                   string
	ClientCharset, ConnectionCharset, ResultsCharset string
	Collation                                        string
	MaxSortLength, DivPrecision                      int
	GroupConcatMaxLen, SelectLimit                   uint64
	MaxAllowedPacket                                 int
	// IDIncrement and IDOffset are auto_increment_increment and auto_increment_offset.
	IDIncrement, IDOffset uint64
	// Key is equal when statements mean the same.
	Key string

	autocommit bool
	// meaning has the values of meaningVariables.
	meaning [len(meaningVariables)]string
}

// meaningVariables must be the same on all sources.
var meaningVariables = [...]string{
	"time_zone", "sql_mode", "collation_connection", "character_set_client", "character_set_results",
	"div_precision_increment", "default_week_format", "lc_time_names",
}

var settingsColumns = asBytes(
	"@@version", "@@sql_mode", "@@time_zone", "@@system_time_zone",
	"@@character_set_client", "@@character_set_connection", "@@character_set_results", "@@collation_connection",
	"@@max_sort_length", "@@div_precision_increment", "@@group_concat_max_len", "@@sql_select_limit",
	"@@max_allowed_packet", "@@autocommit + 0", "@@default_week_format", "@@lc_time_names",
	"TIMESTAMPDIFF(MINUTE, 20250101, FROM_UNIXTIME(1735689600))", "TIMESTAMPDIFF(MINUTE, 20250701, FROM_UNIXTIME(1751328000))",
	"@@auto_increment_increment", "@@auto_increment_offset",
)

// asBytes returns a select list that character_set_results cannot garble.
func asBytes(expressions ...string) string {
	return "CAST(" + strings.Join(expressions, " AS BINARY), CAST(") + " AS BINARY)"
}

func parseSettings(row []string) *Settings {
	s := &Settings{
		MariaDB: strings.Contains(row[0], "MariaDB"),
		Version: row[0], SQLMode: row[1], TimeZone: row[2],
		ClientCharset: row[4], ConnectionCharset: row[5], ResultsCharset: row[6], Collation: row[7],
		MaxSortLength: count(row[8]), DivPrecision: count(row[9]),
		GroupConcatMaxLen: number(row[10]), SelectLimit: number(row[11]),
		MaxAllowedPacket: count(row[12]), autocommit: row[13] == "1",
		IDIncrement: number(row[18]), IDOffset: number(row[19]),
	}
	zone := s.TimeZone
	if zone == "SYSTEM" {
		s.SystemTimeZone = systemZone(row[3], count(row[16]), count(row[17]))
		zone = s.SystemTimeZone
	}
	if zone == "+00:00" || zone == "Etc/UTC" {
		zone = "UTC"
	}
	s.meaning = [...]string{zone, s.SQLMode, s.Collation, s.ClientCharset, s.ResultsCharset, row[9], row[14], row[15]}
	s.Key = strings.Join(append(s.meaning[:], row[8], row[10], row[11]), ";")
	return s
}

// systemZone describes a host's zone by its offsets, in minutes. Its abbreviation
// will not do: CST is both Chicago and Shanghai, and MariaDB goes on saying CET
// or CEST, whichever held when it started.
func systemZone(abbreviation string, january, july int) string {
	if abbreviation == "UTC" && january == 0 && july == 0 {
		return "UTC"
	}
	offset := func(minutes int) string { return time.Time{}.In(time.FixedZone("", minutes*60)).Format("-07:00") }
	return fmt.Sprintf("SYSTEM (%s in January, %s in July)", offset(january), offset(july))
}

// ReadSettings asks the server for the connection's settings as they are now.
func (c *Conn) ReadSettings(ctx context.Context) (*Settings, error) {
	rows, err := c.QueryText(ctx, "SELECT "+settingsColumns+" LIMIT 1")
	if err != nil {
		return nil, err
	}
	return parseSettings(rows[0]), nil
}

// Under these modes a server reads text in another way than the parser does.
var misreadModes = []string{
	"ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "PIPES_AS_CONCAT", "HIGH_NOT_PRECEDENCE",
	"ORACLE", "MSSQL", "EMPTY_STRING_IS_NULL",
}

// In these character sets a byte that looks like a quote or a backslash may be
// something else.
var misreadCharsets = []string{"big5", "cp932", "gb18030", "gbk", "sjis", "swe7"}

// Check refuses settings under which the driver could give a wrong answer.
func (s *Settings) Check() error {
	oldest := []int{8, 0, 30}
	if s.MariaDB {
		oldest = []int{10, 11, 0}
	}
	version := make([]int, 3)
	if _, err := fmt.Sscanf(s.Version, "%d.%d.%d", &version[0], &version[1], &version[2]); err != nil || slices.Compare(version, oldest) < 0 {
		return fault.Refuse("use server version "+s.Version, "use MySQL 8.0.30 or MariaDB 10.11, or a later version")
	}
	for mode := range strings.SplitSeq(s.SQLMode, ",") {
		if slices.Contains(misreadModes, mode) {
			return fault.Refuse("use sql_mode "+mode,
				"it changes how SQL text is read, so leave it out of sql_mode (a source's DSN can set sql_mode)")
		}
	}
	for _, charset := range []string{s.ClientCharset, s.ConnectionCharset} {
		if slices.Contains(misreadCharsets, charset) {
			return fault.Refuse("use the connection character set "+charset,
				"quotes in it can be misread, so connect with utf8mb4 (columns may keep their character set)")
		}
	}
	if slices.Contains([]string{"ucs2", "utf16", "utf16le", "utf32"}, s.ResultsCharset) {
		return fault.Refuse("use character_set_results "+s.ResultsCharset, "use utf8mb4")
	}
	if !s.autocommit {
		return fault.Refuse("use autocommit=0", "put autocommit=1 in the source's DSN, and begin transactions explicitly")
	}
	return nil
}
