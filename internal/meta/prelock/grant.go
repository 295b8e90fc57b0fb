package prelock

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// RenewGrants lets a connection have the present grants on its own database,
// which a server looks up only when that is chosen.
func RenewGrants(ctx context.Context, conn *backend.Conn, database string) error {
	return unlessTurnedDown(conn, conn.Do(ctx, "USE "+sqltext.Quote(database)))
}

// Granted reports whether the account itself, roles aside, has a privilege on a
// table. With no table it must be on the whole database, and with no database global.
func Granted(ctx context.Context, conn *backend.Conn, privilege, database, table string) (bool, error) {
	// A connection that is older than a global grant lacks it, and does not see the server's own tables.
	sql := from(privilege, "USER_PRIVILEGES") + " AND EXISTS (SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'mysql' AND TABLE_NAME = 'db')"
	if !conn.MariaDB() {
		sql += " AND NOT @@partial_revokes"
	}
	name := "CAST(" + schema.Literal(database) + " AS BINARY)"
	if database != "" {
		sql += " UNION ALL " + from(privilege, "SCHEMA_PRIVILEGES") + " AND " + name + " LIKE CAST(TABLE_SCHEMA AS BINARY) ESCAPE X'5C'"
	}
	if table != "" {
		sql += " UNION ALL " + from(privilege, "TABLE_PRIVILEGES") + " AND TABLE_SCHEMA = " + name + " AND TABLE_NAME = CAST(" + schema.Literal(table) + " AS BINARY)"
	}
	rows, err := conn.QueryText(ctx, sql+" LIMIT 1")
	return len(rows) > 0, unlessTurnedDown(conn, err)
}

// GrantedToDefiner reports whether a program that the account defines would run with a global privilege.
func GrantedToDefiner(ctx context.Context, conn *backend.Conn, privilege string) (bool, error) {
	rows, err := conn.QueryText(ctx, from(privilege, "USER_PRIVILEGES")+" LIMIT 1")
	return len(rows) > 0, unlessTurnedDown(conn, err)
}

// from selects the account's own grants of a privilege in a view of information_schema.
func from(privilege, view string) string {
	return "SELECT 1 FROM information_schema." + view + " WHERE PRIVILEGE_TYPE = '" + privilege +
		"' AND CAST(REPLACE(GRANTEE, '''', '') AS BINARY) = CAST(CURRENT_USER() AS BINARY)"
}
