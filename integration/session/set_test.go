package session_test

import (
	"database/sql/driver"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// describe shows a value with its type, in ways that a wrong copy would change.
const describe = "@a, HEX(@a), IF(@a IS NULL, 0, COLLATION(@a)), @a / 3, @a = 'É', @b, @`c d`, @@time_zone, @@sql_mode, @@character_set_client, " +
	"@@character_set_results, @@collation_connection, @@foreign_key_checks, @@long_query_time, @@sql_select_limit, @@lc_time_names, 'é'"

func TestSetActsAsOnOneConnection(t *testing.T) {
	r := newRig(t)
	statements := []backend.Statement{
		{SQL: "SET @a = 5"},
		{SQL: "SET @A := ?", Args: []driver.Value{"it's \\ é\x00"}},
		{SQL: "SET @a = CAST(7 AS UNSIGNED), @b = @a"},
		{SQL: "SET @a = 18446744073709551615"},
		{SQL: "SET @a = -9223372036854775808"},
		{SQL: "SET @a = 1.50"},
		{SQL: "SET @a = CAST(4 AS DECIMAL)"},
		{SQL: "SET @a = 0.1e0 + 0.2e0"},
		{SQL: "SET @a = X'ff00'"},
		{SQL: "SET @a = _latin1 X'e9' COLLATE latin1_bin"},
		{SQL: "SET @a = '', @'c d' = CONCAT('x', ',', 'y');"},
		{SQL: "SET @a = NULL"},
		{SQL: "SET @a = DATE '2020-01-02'"},
		{SQL: "SET @a = (@b := 3) + 1 -- , GLOBAL x = 1"},
		{SQL: "SET time_zone = ?", Args: []driver.Value{"+02:00"}},
		{SQL: "set session time_zone = '-03:30', @@local.foreign_key_checks = OFF, long_query_time = 1.5"},
		{SQL: "SET @@SESSION.`sql_mode` = CONCAT(@@sql_mode, ',NO_ZERO_DATE'), lc_time_names = 'de_DE'"},
		{SQL: "SET @b = @@sql_mode, sql_mode = ''"},
		{SQL: "SET sql_mode = @b, time_zone = DEFAULT"},
		{SQL: "SET NAMES latin1"},
		{SQL: "SET @a = 'é'"},
		{SQL: "/*!40101 SET NAMES 'utf8mb4' COLLATE 'utf8mb4_bin' */"},
		{SQL: "SET character_set_connection = latin1"},
		{SQL: "SET CHARACTER SET utf8mb4"},
		{SQL: "SET character_set_results = NULL, autocommit = 1, sql_select_limit = 0"},
		{SQL: "SET sql_select_limit = DEFAULT"},
		{SQL: "SET @a = 9, time_zone = 'nowhere'"},
		{SQL: "SET @a = 9, no_such_variable = 1"},
		{SQL: "SET max_connections = 1"},
		{SQL: "SET @a = = 1"},
	}
	// The oracle is one connection that runs each statement as it is.
	conns, err := r.cluster.Borrow(t.Context(), backend.Demand{Sources: []int{0}}, nil)
	require.NoError(t, err)
	defer r.cluster.Return(conns...)
	oracle := conns[0]
	defer oracle.Discard()

	pooled, inTransaction, bystander := r.session(), r.session(), r.session()
	const query = "SELECT " + describe + " LIMIT 1"
	untouched := r.read(bystander, 1, query)
	r.begin(inTransaction)
	r.write(inTransaction, 1, increment)
	for _, statement := range statements {
		_, wantErr := oracle.Exec(t.Context(), statement)
		want, err := oracle.QueryText(t.Context(), query)
		require.NoError(t, err)
		for _, s := range []*session.Session{pooled, inTransaction} {
			require.Equal(t, wantErr, s.Set(t.Context(), statement), statement.SQL)
			for source := range 2 {
				assert.Equal(t, want[0], r.read(s, source, query), "source %d after %s", source, statement.SQL)
			}
		}
		require.True(t, pooled.Valid())
		require.NoError(t, pooled.Reset(t.Context()))
		for source := range 2 {
			require.Equal(t, untouched, r.read(bystander, source, query), statement.SQL)
		}
	}
	require.NoError(t, inTransaction.Rollback(t.Context()))
	require.Equal(t, []int{0, 0, 0}, r.committed(), "no SET commits")
}

func TestSetEvaluatesOnce(t *testing.T) {
	r := newRig(t)
	s := r.session()
	require.NoError(t, r.set(s, "SET @a := RAND(), @b := UUID()"))
	require.Equal(t, r.read(s, 0, "SELECT @a, @b"), r.read(s, 2, "SELECT @a, @b"))
}

func TestSettingsFollowSet(t *testing.T) {
	r := newRig(t)
	s := r.session()
	settings := func() *value.Settings {
		settings, err := s.Settings(t.Context(), 1)
		require.NoError(t, err)
		return settings
	}
	before := settings()
	require.NoError(t, r.set(s, "SET @a = 1"))
	require.Equal(t, before, settings())
	require.NoError(t, r.set(s, "SET default_week_format = 3"))
	require.NotEqual(t, before.Key, settings().Key)
	require.NoError(t, r.set(s, "SET time_zone = '+01:00', max_sort_length = 64"))
	require.Equal(t, "+01:00", settings().TimeZone)
	require.Equal(t, 64, settings().MaxSortLength)
}

func TestRefusedSetChangesNothing(t *testing.T) {
	r := newRig(t)
	s := r.session()
	const query = "SELECT " + describe
	for range 2 { // outside a transaction, then inside one
		before := r.read(s, 0, query)
		for statement, cause := range map[string]string{
			"SET @a = 1, sql_mode = 'ANSI'":                     "sql_mode",
			"SET sql_mode = CONCAT('NO_BACKSLASH', '_ESCAPES')": "NO_BACKSLASH_ESCAPES",
			"SET NAMES gbk":                                     "character set gbk",
			"SET autocommit = 0":                                "autocommit off",
			"SET @@autocommit = 1 - 1":                          "autocommit off",
			"SET GLOBAL no_such_variable = 1":                   "a global variable",
			"SET @a = 1, @@global.no_such_variable = 1":         "a global variable",
			"SET GLOBAL TRANSACTION NOTHING":                    "a global variable",
			"SET ROLE NONE":                                     "this form of SET",
			"SET PASSWORD FOR nobody = 'x'":                     "this form of SET",
			"SET STATEMENT max_statement_time = 1 FOR SELECT 1": "this form of SET",
			"SET @a = 1; SET NAMES gbk":                         "this form of SET",
			"SET insert_id = 5":                                 "set insert_id",
			"SET timestamp = 1":                                 "set timestamp",
			"SET @@transaction_isolation = 'SERIALIZABLE'":      "for the next transaction",
			"SET": "this form of SET",
		} {
			testkit.RequireRefusal(t, cause, r.set(s, statement), statement)
			require.Equal(t, before, r.read(s, 0, query), statement)
		}
		if !s.InTransaction() {
			r.begin(s)
			r.write(s, 0, increment)
		}
	}
	require.Equal(t, []int{0, 0, 0}, r.committed())
	require.NoError(t, s.Commit(t.Context()))
	require.Equal(t, []int{1, 0, 0}, r.committed())
}
