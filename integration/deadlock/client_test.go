package deadlock_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

// outcome is how a statement ended, in a form that can pass between processes.
type outcome string

const (
	succeeded  outcome = "succeeded"
	deadlocked outcome = "bare Error 1213 (40001): Deadlock found when trying to get lock; try restarting transaction"
)

func outcomeOf(err error) outcome {
	if _, bare := err.(*mysql.MySQLError); bare { //nolint:errorlint // ORMs look for the bare type.
		return outcome("bare " + err.Error())
	} else if err != nil {
		return outcome(err.Error())
	}
	return succeeded
}

// client is one connection of a program.
type client struct {
	tb  testing.TB
	run func(statement string) outcome
}

// program is a sql.DB, in this process or another.
type program interface{ client(tb testing.TB) client }

func (c client) do(statements ...string) {
	c.tb.Helper()
	for _, statement := range statements {
		require.Equal(c.tb, succeeded, await(c.tb, c.start(statement)), statement)
	}
}

// start runs statements in the background, until one fails.
func (c client) start(statements ...string) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		last := succeeded
		for i := 0; i < len(statements) && last == succeeded; i++ {
			last = c.run(statements[i])
		}
		done <- last
	}()
	return done
}

func await(tb testing.TB, done <-chan outcome) outcome {
	tb.Helper()
	select {
	case o := <-done:
		return o
	case <-time.After(watchdog):
		require.FailNow(tb, "a statement hangs")
		return ""
	}
}

type pool struct{ *sql.DB }

func (p pool) client(tb testing.TB) client {
	conn, err := p.Conn(tb.Context())
	require.NoError(tb, err)
	tb.Cleanup(func() {
		_, _ = conn.ExecContext(context.Background(), "ROLLBACK")
		conn.Close()
	})
	return client{tb, func(statement string) outcome { return runOn(tb.Context(), conn, statement) }}
}

func runOn(ctx context.Context, conn *sql.Conn, statement string) outcome {
	rows, err := conn.QueryContext(ctx, statement)
	if err != nil {
		return outcomeOf(err)
	}
	defer rows.Close()
	for rows.Next() {
	}
	return outcomeOf(rows.Err())
}

// envPartner holds a DSN, and makes the test binary a partner.
const envPartner = "SHARDMYSQL_TEST_PARTNER"

// message is a statement for a partner's client, or its outcome.
type message struct {
	Client int
	Text   string
}

func servePartner(dsn string) int {
	db, err := sql.Open("shardmysql", dsn)
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var writing sync.Mutex
	conns := map[int]*sql.Conn{}
	for err == nil {
		var m message
		if in.Decode(&m) != nil {
			return 0
		}
		if conns[m.Client] == nil {
			conns[m.Client], err = db.Conn(context.Background())
		}
		go func(conn *sql.Conn) {
			m.Text = string(runOn(context.Background(), conn, m.Text))
			writing.Lock()
			defer writing.Unlock()
			_ = out.Encode(m)
		}(conns[m.Client])
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

// partner is a program in another process.
type partner struct {
	process *os.Process
	mu      sync.Mutex
	out     *json.Encoder
	answers []chan outcome // by client
}

// elsewhere opens a program in another process.
func (b *bank) elsewhere(g grants) *partner {
	command := exec.Command(os.Args[0])
	command.Env, command.Stderr = append(os.Environ(), envPartner+"="+b.dsn(g, "")), os.Stderr
	stdin, err := command.StdinPipe()
	require.NoError(b, err)
	stdout, err := command.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, command.Start())
	b.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	p := &partner{process: command.Process, out: json.NewEncoder(stdin)}
	go func() {
		in := json.NewDecoder(stdout)
		for m := (message{}); in.Decode(&m) == nil; {
			p.mu.Lock()
			p.answers[m.Client] <- outcome(m.Text)
			p.mu.Unlock()
		}
	}()
	return p
}

func (p *partner) client(tb testing.TB) client {
	p.mu.Lock()
	defer p.mu.Unlock()
	number, answer := len(p.answers), make(chan outcome, 1)
	p.answers = append(p.answers, answer)
	return client{tb, func(statement string) outcome {
		p.mu.Lock()
		err := p.out.Encode(message{number, statement})
		p.mu.Unlock()
		if err != nil {
			return outcomeOf(err)
		}
		return <-answer
	}}
}
