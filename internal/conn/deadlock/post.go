package deadlock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

const (
	// jobTimeout is when a post gives up on its server.
	jobTimeout = 10 * time.Second
	// jobPatience is how much longer than it last took a job is waited for. So a
	// server that hangs does not hold up the search on the others.
	jobPatience = 500 * time.Millisecond
	// reopenPause is how long a post that has failed stays closed.
	reopenPause = 500 * time.Millisecond
	// postSetup has the server take down the flags of a process that hangs.
	postSetup = "SET SESSION wait_timeout = 10"
)

// post is the Detector's connection to one server. It runs one job at a time.
type post struct {
	server backend.Server
	jobs   chan func(*station) error
	close  context.CancelFunc
	// used is when the post last had a part in a search.
	used time.Time

	mu     sync.Mutex
	busy   bool
	took   time.Duration // by the last jobs, the longer the more
	failed time.Time
}

// station is what a post's jobs work with.
type station struct {
	conn  *backend.Conn
	board board
	// denied says that the account may not read the server's waits.
	denied bool
	// misses counts the readings in a row that were out of date.
	misses int
}

var errOtherServer = errors.New("the source has moved to another server")

func openPost(ctx context.Context, cluster *backend.Cluster, server backend.Server, source int) *post {
	ctx, cancel := context.WithCancel(ctx)
	p := &post{server: server, jobs: make(chan func(*station) error, 1), close: cancel}
	cluster.Go(func(context.Context) {
		// Whatever the failure, the flags go with the connection, and a later round opens another.
		_ = cluster.Attend(ctx, source, func(conn *backend.Conn) error { return p.serve(ctx, conn) })
		p.mu.Lock()
		defer p.mu.Unlock()
		p.busy, p.failed = true, time.Now()
		close(p.jobs)
		for job := range p.jobs {
			_ = job(nil)
		}
	})
	return p
}

func (p *post) serve(ctx context.Context, conn *backend.Conn) error {
	setup, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	if err := conn.Do(setup, postSetup); err != nil {
		return err
	}
	if conn.Server() != p.server {
		return errOtherServer
	}
	s := &station{conn: conn, board: board{}}
	for {
		select {
		case <-ctx.Done():
			return nil
		case job := <-p.jobs:
			if err := job(s); err != nil {
				return err
			}
		}
	}
}

// spent reports whether the post failed long enough ago to be replaced.
func (p *post) spent() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.failed.IsZero() && time.Since(p.failed) >= reopenPause
}

// ask runs a job on a post. It reports false if the post has failed, is still at
// an earlier job, or is late with this one, which may then end at any time.
func ask[T any](ctx context.Context, p *post, job func(context.Context, *station) (T, error)) (result T, ok bool) {
	answer := make(chan T, 1)
	began := time.Now()
	p.mu.Lock()
	if p.busy {
		p.mu.Unlock()
		return result, false
	}
	p.busy = true
	patience := time.NewTimer(jobPatience + 2*p.took)
	defer patience.Stop()
	p.jobs <- func(s *station) error {
		defer close(answer)
		if s == nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, jobTimeout)
		defer cancel()
		result, err := job(ctx, s)
		if err != nil {
			return err
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.busy, p.took = false, max(time.Since(began), p.took*3/4)
		answer <- result
		return nil
	}
	p.mu.Unlock()
	select {
	case result, ok = <-answer:
	case <-patience.C:
	}
	return result, ok
}

// askAll runs a job on posts at once, and returns the results that came in time.
// The job is made on the caller's goroutine, and must share nothing that the caller changes.
func askAll[T any](ctx context.Context, posts []*post, jobFor func(*post) func(context.Context, *station) (T, error)) map[backend.Server]T {
	var mu sync.Mutex
	var group sync.WaitGroup
	results := map[backend.Server]T{}
	for _, p := range posts {
		job := jobFor(p)
		group.Go(func() {
			if result, ok := ask(ctx, p, job); ok {
				mu.Lock()
				defer mu.Unlock()
				results[p.server] = result
			}
		})
	}
	group.Wait()
	return results
}
