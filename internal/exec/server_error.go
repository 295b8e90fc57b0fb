package exec

import (
	"github.com/go-sql-driver/mysql"

	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// localErrors tell of one server's condition and not of the statement, so
// the reader must learn which server it was.
var localErrors = []errno.Number{
	errno.ErrorOnWrite, errno.DiskFull, errno.GetErrno, errno.RecordFileFull,
	errno.OutOfMemory, errno.OutOfSortMemory, errno.OutOfResources,
	errno.NotKeyfile, errno.CrashedOnUsage, errno.IndexCorrupt,
	errno.DBAccessDenied, errno.TableAccessDenied, errno.ColumnAccessDenied,
	errno.OptionPreventsStatement, errno.ReadOnlyMode,
	errno.QueryInterrupted, errno.StatementTimeout, errno.QueryTimeout,
	errno.UserLimitReached, errno.MaxPreparedStmtCountReached,
}

// logicalError gives a server's error the names that the caller knows. It stays
// a bare *mysql.MySQLError, so only its message can say where it came from.
func (e *Env) logicalError(t *Target, err error) error {
	server, ok := err.(*mysql.MySQLError) //nolint:errorlint // the backend never wraps one, and callers need it bare
	if !ok || t.Physical == "" {
		return err
	}
	if !errno.Is(err, localErrors...) {
		return e.Catalog.Names().InError(t.Source, err)
	}
	located := *server
	located.Message += " (on shard " + e.ShardName(t) + ")"
	return &located
}
