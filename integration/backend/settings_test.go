package backend_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
)

func TestUnsafeSettingsAreRefusedAtConnect(t *testing.T) {
	cases := []struct{ name, value, want string }{
		{"sql_mode", "'ANSI_QUOTES'", "sql_mode ANSI_QUOTES on source a"},
		{"sql_mode", "'ANSI'", "sql_mode PIPES_AS_CONCAT on source b"},
		{"sql_mode", "'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES'", "NO_BACKSLASH_ESCAPES"},
		{"sql_mode", "'HIGH_NOT_PRECEDENCE'", "HIGH_NOT_PRECEDENCE"},
		{"character_set_client", "gbk", "character set gbk"},
		{"character_set_connection", "sjis", "character set sjis"},
		{"character_set_results", "utf16", "character_set_results utf16"},
		{"autocommit", "0", "autocommit=0"},
	}
	r := newRig(t, len(cases))
	for source, c := range cases {
		r.param(source, c.name, c.value)
	}
	r.open()
	for source, c := range cases {
		err := r.run(source, "DO 1")
		require.ErrorAs(t, err, new(*fault.RefusedError))
		require.ErrorContains(t, err, c.want)
	}
}

func TestOldServersAreRefused(t *testing.T) {
	r := newRig(t, 1).open()
	known, err := r.cluster.Settings(t.Context(), 0)
	require.NoError(t, err)
	for _, c := range []struct {
		version     string
		mariaDB, ok bool
	}{
		{"5.7.44-log", false, false}, {"8.0.29", false, false}, {"8.0.30-22", false, true}, {"9.6.0", false, true},
		{"10.6.21-MariaDB", true, false}, {"10.11.0-MariaDB", true, true}, {"11.4.2-MariaDB-ubu2404", true, true},
	} {
		settings := *known
		settings.Version, settings.MariaDB = c.version, c.mariaDB
		require.Equal(t, c.ok, settings.Check() == nil, c.version)
	}
}

func TestSourcesThatDisagree(t *testing.T) {
	for variable, value := range map[string]string{
		"time_zone": "'+05:45'", "sql_mode": "'NO_ZERO_DATE'", "collation_connection": "'utf8mb4_bin'",
		"div_precision_increment": "6", "default_week_format": "3", "lc_time_names": "'de_DE'",
		"sql_select_limit": "3", "group_concat_max_len": "77", "max_sort_length": "77",
	} {
		r := newRig(t, 2)
		r.param(1, variable, value)
		// Whichever connects first, it is the later source that is refused.
		for _, first := range [][]int{{0}, {1}, {0, 1}} {
			r.open()
			if conns, err := r.try(first...); len(first) == 1 {
				require.NoError(t, err)
				r.cluster.Return(conns...)
			} else {
				require.ErrorAs(t, err, new(*fault.SettingsError))
			}
			require.NoError(t, r.run(0, "DO 1"))
			var drift *fault.SettingsError
			require.ErrorAs(t, r.run(1, "DO 1"), &drift, "%s after %v", variable, first)
			require.Equal(t, []string{"b", "a", variable, strings.Trim(value, "'")}, []string{drift.Source, drift.Reference, drift.Variable, drift.Value})
		}
	}
}

func TestServerChangesAreFollowed(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testserver.Private(t, "--max-prepared-stmt-count=40"), 2).open()
	r.cluster.Return(r.borrow(0, 1)...)

	// A new connection to b disagrees with what is known of a, which is out of date.
	r.exec("SET GLOBAL time_zone = '+03:00'")
	old := r.borrow(1)
	require.NoError(t, r.run(1, "DO 1"))
	r.cluster.Return(old...)
	conns := r.borrow(0, 1, 1)
	for _, conn := range conns {
		require.Contains(t, answer(t, conn, "SELECT @@time_zone"), "+03:00")
		for length := range 30 {
			require.Contains(t, answer(t, conn, "SELECT ? + "+strconv.Itoa(length), int64(1)), "EOF")
		}
	}
	require.Equal(t, 10, preparedOnServer(r), "a quarter of max_prepared_stmt_count")
	r.cluster.Return(conns...)

	require.NoError(t, r.server.Restart(t.Context()))
	require.NoError(t, r.run(0, "DO 1"))
	r.cluster.Return(r.borrow(0, 1)...)
}

func preparedOnServer(r *rig) (count int) {
	var name string
	r.eventually("statements are closed", func() bool {
		require.NoError(r, r.direct.QueryRow("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").Scan(&name, &count))
		return count <= 10
	})
	return count
}

func TestSlowReaderIsNotTimedOut(t *testing.T) {
	r := newRig(t, 2)
	r.param(1, "net_write_timeout", "7")
	conns := r.open().borrow(0, 1)
	defer r.cluster.Return(conns...)
	require.Contains(t, answer(t, conns[0], "SELECT @@net_write_timeout"), " 86400EOF")
	require.Contains(t, answer(t, conns[1], "SELECT @@net_write_timeout"), " 7EOF", "the DSN has the last word")
}

func TestStateStaysWithItsOwner(t *testing.T) {
	r := newRig(t, 1).open()
	state := func(pairs ...string) (s *backend.State) {
		for i := 0; i < len(pairs); i += 2 {
			s = s.With([]backend.Assignment{{Variable: pairs[i], Literal: pairs[i+1]}})
		}
		return s
	}
	for _, c := range []struct {
		state *backend.State
		want  string
	}{
		{state("@a", "1"), "1,-"}, {nil, "-,-"}, {state("@b", "2"), "-,2"}, {state("@a", "3", "@b", "4"), "3,4"},
		{state("@a", "1"), "1,-"}, {state("@a", "1", "@a", "5"), "5,-"}, {nil, "-,-"},
	} {
		conns, err := r.cluster.Borrow(t.Context(), backend.Demand{Sources: []int{0}, State: c.state}, nil)
		require.NoError(t, err)
		require.Contains(t, answer(t, conns[0], "SELECT CONCAT(IFNULL(@a, '-'), ',', IFNULL(@b, '-'))"), `"`+c.want+`"`)
		r.cluster.Return(conns...)
	}
}
