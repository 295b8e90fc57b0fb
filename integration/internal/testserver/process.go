package testserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 3 * time.Minute
)

// process is a runner for a program on this machine. It owns dir.
type process struct {
	binary string
	args   []string
	dir    string
	// workDir is the program's working directory, or empty for this one's.
	workDir string

	cmd  *exec.Cmd
	done chan struct{} // closed when cmd has exited
}

func (p *process) logPath() string { return filepath.Join(p.dir, "log") }

func (p *process) start(ctx context.Context) error {
	log, err := os.Create(p.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), p.binary, p.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.workDir, log, log
	cmd.SysProcAttr = childAttributes()
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan struct{})
	p.cmd, p.done = cmd, done
	go func() {
		_ = cmd.Wait() // exited reports the state
		close(done)
	}()
	return nil
}

func (p *process) kill(context.Context) error {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // fails only if it has exited already
		<-p.done
	}
	return nil
}

func (p *process) exited(context.Context) error {
	select {
	case <-p.done:
		log, _ := os.ReadFile(p.logPath())
		return fmt.Errorf("%s stopped (%s):\n%s", p.binary, p.cmd.ProcessState, log)
	default:
		return nil
	}
}

func (p *process) remove(ctx context.Context) error {
	if err := p.kill(ctx); err != nil {
		return err
	}
	return os.RemoveAll(p.dir)
}

// awaitReady polls until ping succeeds or the server has exited.
func awaitReady(ctx context.Context, ping, exited func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ping(ctx)
		if err == nil {
			return nil
		}
		if err := exited(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the server did not answer: %w", err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func freePort(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

// lookPath returns the first of the programs that is installed, or "". Debian
// keeps servers in /usr/sbin, which is not on an ordinary user's PATH.
func lookPath(programs ...string) string {
	for _, prefix := range []string{"", "/usr/sbin/"} {
		for _, program := range programs {
			if path, err := exec.LookPath(prefix + program); err == nil {
				return path
			}
		}
	}
	return ""
}
