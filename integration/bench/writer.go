package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// envWriter names a variable that makes this program the writer of another run of it.
const envWriter = "SHARDMYSQL_BENCH_WRITER"

// writer is a process that runs a [testkit.OrdersWriter]. It reads JSON values: the
// tables, and then whether to write. It answers each pause with the writes so far.
// When its input ends it undoes them, so it does that even if the bench is killed.
type writer struct {
	cmd     *exec.Cmd
	in      io.WriteCloser
	replies *json.Decoder

	// writes were made in the time active.
	writes int
	active time.Duration
}

func startWriter(tables testkit.OrdersTables) (*writer, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &writer{cmd: exec.Command(program)}
	w.cmd.Env, w.cmd.Stderr = append(os.Environ(), envWriter+"=1"), os.Stderr
	if w.in, err = w.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := w.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.replies = json.NewDecoder(out)
	if err := w.cmd.Start(); err != nil {
		return nil, err
	}
	if err := errors.Join(w.send(tables), w.pause()); err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func (w *writer) send(value any) error { return json.NewEncoder(w.in).Encode(value) }

// during has the table written while work runs. Afterwards both copies hold the same rows.
func (w *writer) during(work func() error) error {
	start := time.Now()
	if err := w.send(true); err != nil {
		return fmt.Errorf("the writer: %w", err)
	}
	err := errors.Join(work(), w.pause())
	w.active += time.Since(start)
	return err
}

func (w *writer) pause() error {
	if err := errors.Join(w.send(false), w.replies.Decode(&w.writes)); err != nil {
		return fmt.Errorf("the writer: %w", err)
	}
	return nil
}

func (w *writer) close() error {
	if err := errors.Join(w.in.Close(), w.cmd.Wait()); err != nil {
		return fmt.Errorf("the writer: %w", err)
	}
	return nil
}

// becomeWriter returns only if this process is not a writer.
func becomeWriter() {
	if os.Getenv(envWriter) == "" {
		return
	}
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	if err := serveWrites(json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)); err != nil {
		fmt.Fprintln(os.Stderr, "bench: the writer:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveWrites(commands *json.Decoder, replies *json.Encoder) (err error) {
	var tables testkit.OrdersTables
	if err := commands.Decode(&tables); err != nil {
		return err
	}
	w, err := testkit.NewOrdersWriter(tables)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	for write := false; commands.Decode(&write) == nil; {
		if write {
			w.Resume()
			continue
		}
		writes, err := w.Pause()
		if err == nil {
			err = replies.Encode(writes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
