package exec

import (
	"slices"

	"github.com/go-sql-driver/mysql"
)

// troubleErrors tell of one server's condition and not of the statement, so
// the reader must learn which server it was.
var troubleErrors = []uint16{
	3, 1021, 1030, 1114, // a disk or a table is full, or failing
	1037, 1038, 1041, // out of memory
	1034, 1194, 1712, // corrupt
	1044, 1142, 1143, // a privilege is missing
	1290, 1836, // read-only
	1317, 1969, 3024, // killed, or out of time
	1226, 1461, // out of a resource
}

// logicalError gives a server's error the names that the caller knows. It stays
// a bare *mysql.MySQLError, so only its message can say where it came from.
func (e *Env) logicalError(t *Target, err error) error {
	server, ok := err.(*mysql.MySQLError) //nolint:errorlint // the backend never wraps one, and callers need it bare
	if !ok || t.Physical == "" {
		return err
	}
	if !slices.Contains(troubleErrors, server.Number) {
		return e.Catalog.Names().InError(t.Source, err)
	}
	located := *server
	located.Message += " (on shard " + e.ShardName(t) + ")"
	return &located
}
