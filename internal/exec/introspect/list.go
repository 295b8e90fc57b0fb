package introspect

import (
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

const statusColumns = "TABLE_NAME AS `Name`, ENGINE AS `Engine`, VERSION AS `Version`, ROW_FORMAT AS `Row_format`, TABLE_ROWS AS `Rows`, " +
	"AVG_ROW_LENGTH AS `Avg_row_length`, DATA_LENGTH AS `Data_length`, MAX_DATA_LENGTH AS `Max_data_length`, INDEX_LENGTH AS `Index_length`, " +
	"DATA_FREE AS `Data_free`, AUTO_INCREMENT AS `Auto_increment`, CREATE_TIME AS `Create_time`, UPDATE_TIME AS `Update_time`, " +
	"CHECK_TIME AS `Check_time`, TABLE_COLLATION AS `Collation`, CHECKSUM AS `Checksum`, CREATE_OPTIONS AS `Create_options`, TABLE_COMMENT AS `Comment`"

// planList plans SHOW TABLES or SHOW TABLE STATUS. It is answered as the query of
// information_schema.TABLES that it stands for.
func planList(env *exec.Env, s *sqltext.Statement, at int, asWritten func(*sqltext.Statement) exec.Node) (exec.Node, error) {
	if s.Is(at, "FROM", "IN") {
		if !strings.EqualFold(s.Name(at+1), env.Names.Database) {
			return asWritten(s), nil
		}
		at += 2
	}
	if at < len(s.Tokens) && !s.Is(at, "WHERE") && (!s.Is(at, "LIKE") || at+2 != len(s.Tokens)) {
		return asWritten(s), nil // for the server's syntax error
	}
	return &exec.Lazy{Plan: func(d exec.Definitions) (exec.Node, error) {
		settings, err := d.Settings()
		if err != nil {
			return nil, err
		}
		input, err := env.Planner.Plan(listQuery(env, s, at, settings.MariaDB))
		return input.Node, err
	}}, nil
}

// listQuery returns the query for one kind of server. Filter is the token of
// LIKE or WHERE, or the end.
func listQuery(env *exec.Env, s *sqltext.Statement, filter int, mariaDB bool) sqltext.Expr {
	operand := s.Render(s.Rest(filter+1), sqltext.Binding{Args: sqltext.Slots(s.Params)})
	columns := statusColumns
	if s.Is(1, "TABLE") {
		if mariaDB {
			columns += ", MAX_INDEX_LENGTH AS `Max_index_length`, TEMPORARY AS `Temporary`"
		}
	} else {
		first := "Tables_in_" + env.Names.Database
		if s.Is(filter, "LIKE") && len(operand.SQL) >= 2 {
			first += " (" + operand.SQL[1:len(operand.SQL)-1] + ")"
		}
		first = sqltext.Quote(first)
		if columns = "TABLE_NAME AS " + first; s.Is(1, "FULL") || s.Is(2, "FULL") {
			columns += ", TABLE_TYPE AS `Table_type`"
		}
	}
	// In SHOW, MariaDB tells names apart by case, unlike in information_schema.
	exact := ""
	if mariaDB {
		exact = " COLLATE utf8mb3_bin"
	}
	var b sqltext.Builder
	b.Text("SELECT ", columns, " FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE()")
	switch {
	case s.Is(filter, "LIKE"):
		b.Text(" AND TABLE_NAME", exact, " LIKE ").Add(operand)
	case s.Is(filter, "WHERE"):
		b.Text(" HAVING ").Add(operand)
	}
	return b.Text(" ORDER BY TABLE_NAME", exact).Expr()
}
