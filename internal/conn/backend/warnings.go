package backend

import (
	"context"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// strictWarnings are those that MySQL's strict mode makes errors of a write.
// MariaDB's makes an error of every warning.
var strictWarnings = []errno.Number{
	errno.BadNull, errno.CutValueGroupConcat, errno.WarnNullToNotNull, errno.WarnDataOutOfRange, errno.WarnDataTruncated,
	errno.TruncatedWrongValue, errno.WarnAllowedPacketOverflowed, errno.NoDefaultForField, errno.DivisionByZero,
	errno.TruncatedWrongValueForField, errno.DataTooLong, errno.WrongValueForType, errno.DatetimeFunctionOverflow,
	errno.InvalidArgumentForLogarithm, errno.NumericJSONValueOutOfRange, errno.InvalidJSONValueForCast,
}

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
		return row[0] == "Warning" && (c.MariaDB() || slices.Contains(strictWarnings, errno.Number(number(row[1]))))
	})
	if at < 0 {
		return nil, len(total) == 0 || count(total[0][0]) <= len(kept), nil
	}
	n := errno.Number(number(kept[at][1]))
	warning = errno.New(n, "%s", kept[at][2])
	if n == errno.TruncatedWrongValueForField && c.MariaDB() {
		copy(warning.SQLState[:], "22007")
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
