package shardmysql

import "github.com/shardmysql/shardmysql/internal/fault"

// A server's own error is always a bare *mysql.MySQLError. The driver's are
// these types, as pointers: match them with errors.As.
type (
	// RefusedError reports a statement that the driver will not run, because it
	// cannot give the answer of one MySQL. Its fields Construct and WayOut say
	// what was refused and what to do instead. Nothing was changed.
	RefusedError = fault.RefusedError
	// SourceError reports a source that could not be reached, or a link that failed.
	SourceError = fault.SourceError
	// WaitTimeoutError reports that no connection came free within waitTimeout.
	WaitTimeoutError = fault.WaitTimeoutError
	// SettingsError reports a source whose settings the driver cannot work under.
	SettingsError = fault.SettingsError
	// AbortedError reports a transaction that has been rolled back on every source.
	AbortedError = fault.AbortedError
	// InDoubtError reports a commit whose outcome is not known. It is atomic all the same.
	InDoubtError = fault.InDoubtError
	// GrantError reports a missing privilege, and names the grant.
	GrantError = fault.GrantError
	// MemoryError reports a statement that would buffer more than memoryLimit.
	MemoryError = fault.MemoryError
	// CursorError reports a token that is damaged, or from another query.
	CursorError = fault.CursorError
	// DriftError reports shards of one table whose definitions differ.
	DriftError = fault.DriftError
	// PartialDDLError reports a DDL statement that changed only some shards.
	PartialDDLError = fault.PartialDDLError
)
