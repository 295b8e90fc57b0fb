package backend

import (
	"context"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// strictWarnings are those that MySQL's strict mode makes errors of a write, with
// their SQLSTATE. MariaDB's makes an error of every warning.
var strictWarnings = map[uint16]string{
	1048: "23000", 1260: "HY000", 1263: "22004", 1264: "22003", 1265: "01000", 1292: "22007",
	1301: "HY000", 1364: "HY000", 1365: "22012", 1366: "HY000", 1406: "22001", 1411: "HY000",
	1441: "22008", 3020: "2201E", 3155: "22003", 3156: "22018",
}

var mariaDBStates = map[uint16]string{1366: "22007", 1916: "22003", 1917: "22003", 1918: "22007"}

// StrictWarning returns the first warning of the connection's last statement that
// would have failed a write in strict mode, as that write's error. If it finds
// none, complete says that max_error_count let the server keep them all.
func (c *Conn) StrictWarning(ctx context.Context) (warning *mysql.MySQLError, complete bool, err error) {
	total, err := c.QueryText(ctx, "SHOW COUNT(*) WARNINGS")
	if err != nil || len(total) > 0 && total[0][0] == "0" {
		return nil, true, err
	}
	kept, err := c.QueryText(ctx, "SHOW WARNINGS LIMIT 65535")
	if err != nil {
		return nil, false, err
	}
	at := slices.IndexFunc(kept, func(row []string) bool {
		return row[0] == "Warning" && (c.MariaDB() || strictWarnings[uint16(number(row[1]))] != "")
	})
	if at < 0 {
		return nil, len(total) == 0 || count(total[0][0]) <= len(kept), nil
	}
	warning = &mysql.MySQLError{Number: uint16(number(kept[at][1])), SQLState: [5]byte([]byte("HY000")), Message: kept[at][2]}
	copy(warning.SQLState[:], strictWarnings[warning.Number])
	if c.MariaDB() {
		copy(warning.SQLState[:], mariaDBStates[warning.Number])
	}
	return warning, true, nil
}

// ClearWarnings is for a statement that may read no table, through which MariaDB
// would keep the warnings of an earlier one.
func (c *Conn) ClearWarnings(ctx context.Context) error {
	if !c.MariaDB() {
		return nil
	}
	return c.Do(ctx, "DO (SELECT 1 FROM (SELECT 1) AS _one)")
}
