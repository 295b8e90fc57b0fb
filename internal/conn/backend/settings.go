package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// meaningVariables must be the same on all sources: with another value, a
// statement that succeeds gives or stores something else.
var meaningVariables = [...]string{
	"time_zone", "sql_mode", "collation_connection", "character_set_client", "character_set_results",
	"div_precision_increment", "default_week_format", "lc_time_names", "max_sort_length", "group_concat_max_len", "sql_select_limit",
	"block_encryption_mode", "transaction_isolation", "foreign_key_checks", "unique_checks", "check_constraint_checks",
	"explicit_defaults_for_timestamp", "sql_auto_is_null", "default_collation_for_utf8mb4", "default_regex_flags", "old_mode",
	"max_recursive_iterations", "innodb_ft_min_token_size", "innodb_ft_max_token_size", "innodb_ft_enable_stopword",
	"ft_min_word_len", "ngram_token_size",
}

// flavoured reads the variables that not every server has. MariaDB passes over
// the comments of MySQL 8, and MySQL over MariaDB's.
var flavoured = map[string]string{
	"block_encryption_mode":         "/*!80000 , @@block_encryption_mode */ /*M!110200 , @@block_encryption_mode */",
	"transaction_isolation":         "/*!80000 , @@transaction_isolation */ /*M! , @@tx_isolation */",
	"default_collation_for_utf8mb4": "/*!80000 , @@default_collation_for_utf8mb4 */",
	"ngram_token_size":              "/*!80000 , @@ngram_token_size */",
	"check_constraint_checks":       "/*M! , @@check_constraint_checks */",
	"default_regex_flags":           "/*M! , @@default_regex_flags */",
	"old_mode":                      "/*M! , @@old_mode */",
	"max_recursive_iterations":      "/*M! , @@max_recursive_iterations */",
}

const (
	januaryOffset = "TIMESTAMPDIFF(MINUTE, 20250101, FROM_UNIXTIME(1735689600))"
	julyOffset    = "TIMESTAMPDIFF(MINUTE, 20250701, FROM_UNIXTIME(1751328000))"
)

// settingsNames are the variables and expressions of settingsColumns.
var settingsNames = append(meaningVariables[:], "version", "system_time_zone", "character_set_connection", "max_allowed_packet",
	"autocommit + 0", "auto_increment_increment", "auto_increment_offset", "lower_case_table_names",
	"sql_safe_updates + 0", "sql_big_selects + 0", januaryOffset, julyOffset)

var settingsColumns = func() string {
	columns := slices.Clone(settingsNames)
	for i, name := range columns {
		if read, ok := flavoured[name]; ok {
			columns[i] = "CONCAT(X'' " + read + ")"
		} else if !strings.Contains(name, "(") {
			columns[i] = "@@" + name
		}
	}
	return asBytes(columns...)
}()

// asBytes returns a select list that character_set_results cannot garble.
func asBytes(expressions ...string) string {
	return "CAST(" + strings.Join(expressions, " AS BINARY), CAST(") + " AS BINARY)"
}

func parseSettings(row []string) *value.Settings {
	variable := func(name string) string { return row[slices.Index(settingsNames, name)] }
	s := &value.Settings{
		MariaDB: strings.Contains(variable("version"), "MariaDB"),
		Version: variable("version"), SQLMode: variable("sql_mode"), TimeZone: variable("time_zone"),
		ClientCharset: variable("character_set_client"), ConnectionCharset: variable("character_set_connection"),
		ResultsCharset: variable("character_set_results"), Collation: variable("collation_connection"),
		MaxSortLength: count(variable("max_sort_length")), DivPrecision: count(variable("div_precision_increment")),
		GroupConcatMaxLen: number(variable("group_concat_max_len")), SelectLimit: number(variable("sql_select_limit")),
		MaxAllowedPacket: count(variable("max_allowed_packet")), Autocommit: variable("autocommit + 0") == "1",
		IDIncrement: number(variable("auto_increment_increment")), IDOffset: number(variable("auto_increment_offset")),
		FoldsNames: variable("lower_case_table_names") != "0",
		Guarded:    variable("sql_safe_updates + 0") == "1" || variable("sql_big_selects + 0") == "0", Isolation: variable("transaction_isolation"),
	}
	zone := s.TimeZone
	if zone == "SYSTEM" {
		s.SystemTimeZone = systemZone(variable("system_time_zone"), count(variable(januaryOffset)), count(variable(julyOffset)))
		zone = s.SystemTimeZone
	}
	if zone == "+00:00" || zone == "Etc/UTC" {
		zone = "UTC"
	}
	meaning := slices.Clone(row[:len(meaningVariables)])
	meaning[slices.Index(settingsNames, "time_zone")] = zone
	s.Key = strings.Join(meaning, ";")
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
func (c *Conn) ReadSettings(ctx context.Context) (*value.Settings, error) {
	rows, err := c.QueryText(ctx, "SELECT "+settingsColumns+" LIMIT 1")
	if err != nil {
		return nil, err
	}
	return parseSettings(rows[0]), nil
}
