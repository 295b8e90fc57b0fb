package testserver

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// newLocal prepares a server that runs from a binary on this machine.
func newLocal(ctx context.Context, binary, port string, flags []string) (runner, error) {
	// MySQL fixes this setting when it initialises a data directory.
	fixed := slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return !strings.HasPrefix(flag, "--lower-case-table-names") })
	template, err := dataTemplate(ctx, binary, fixed)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "mysqld")
	if err != nil {
		return nil, err
	}
	data := filepath.Join(dir, "data")
	if err := os.CopyFS(data, os.DirFS(template)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &process{binary: binary, dir: dir, args: slices.Concat(baseFlags(data), []string{
		"--bind-address=" + loopback,
		"--port=" + port,
		"--socket=" + filepath.Join(dir, "sock"),
		"--pid-file=" + filepath.Join(dir, "pid"),
		"--tmpdir=" + dir,
		"--secure-file-priv=" + dir,
	}, flags)}, nil
}

func baseFlags(data string) []string {
	flags := []string{"--no-defaults", "--datadir=" + data}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return flags
}

// dataTemplate returns a cached, newly initialised data directory for a
// binary. Copying one is many times faster than initialising one.
func dataTemplate(ctx context.Context, binary string, flags []string) (string, error) {
	version, err := output(ctx, binary, "--version")
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "shardmysql")
	template := filepath.Join(cache, fmt.Sprintf("data-%.8x", sha256.Sum256(append(version, strings.Join(flags, " ")...))))
	if exists(template) {
		return template, nil
	}
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return "", err
	}
	data, err := os.MkdirTemp(cache, "new")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(data)
	if bytes.Contains(version, []byte("MariaDB")) {
		err = initMariaDB(ctx, binary, data)
	} else {
		err = initMySQL(ctx, binary, data, flags)
	}
	if err != nil {
		return "", err
	}
	// Another process may have got there first, which is as good.
	if err := os.Rename(data, template); err != nil && !exists(template) {
		return "", err
	}
	return template, nil
}

func initMySQL(ctx context.Context, binary, data string, extra []string) error {
	script := data + ".sql"
	// Without name resolution, root@localhost cannot connect over TCP.
	const root = "CREATE USER root@'%';\nGRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;\n"
	if err := os.WriteFile(script, []byte(root), 0o600); err != nil {
		return err
	}
	defer os.Remove(script)
	flags := append(baseFlags(data), "--initialize-insecure", "--innodb-redo-log-capacity=8M", "--init-file="+script)
	if _, err := output(ctx, binary, append(flags, extra...)...); err != nil {
		return err
	}
	return os.Remove(filepath.Join(data, "auto.cnf")) // each copy makes its own server_uuid
}

func initMariaDB(ctx context.Context, binary, data string) error {
	installer := lookPath(filepath.Join(filepath.Dir(binary), "mariadb-install-db"), "mariadb-install-db")
	if installer == "" {
		return fmt.Errorf("%s needs mariadb-install-db on PATH", binary)
	}
	flags := append(baseFlags(data), "--auth-root-authentication-method=normal", "--skip-test-db", "--innodb-log-file-size=16M")
	_, err := output(ctx, installer, flags...)
	return err
}

func output(ctx context.Context, program string, args ...string) ([]byte, error) {
	out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return out, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
