package dml

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// Work that cannot take the sources in order must not wait for another writer,
// who may be waiting for it on another source. It gives way instead: it is
// rolled back, and tried again after a random pause.

// errLockBusy says that an attempt met another writer.
var errLockBusy = errors.New("shardmysql: another writer holds a lock")

// retryOnLock runs attempts, numbered from 1, until one does not give way. After
// waitTimeout of that it fails as a server's lock wait does.
func retryOnLock(ctx context.Context, call *exec.Call, attempt func(n int) error) error {
	var began time.Time
	for n := 1; ; n++ {
		if err := attempt(n); !errors.Is(err, errLockBusy) {
			return err
		}
		if n == 1 {
			began = time.Now()
		} else if time.Since(began) > call.Options.WaitTimeout {
			return errLockWait()
		}
		select {
		case <-time.After(rand.N(time.Millisecond << min(n, 8))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// asLockBusy turns the error of a statement that would not wait into errLockBusy.
func asLockBusy(err error) error {
	if errno.Is(err, errno.LockNowait, errno.LockWaitTimeout) || errors.Is(err, errStalled) {
		return errLockBusy
	}
	return err
}

func errLockWait() error {
	return errno.New(errno.LockWaitTimeout, "Lock wait timeout exceeded; try restarting transaction")
}

// victimGivesWay turns a deadlock into errLockBusy, if it has rolled back nothing but one
// attempt. A moving row takes its locks against the order of the shards, so its
// deadlocks are ones that a single table does not have.
func victimGivesWay(call *exec.Call, err error) error {
	if errno.Is(err, errno.LockDeadlock) && !call.Session.InTransaction() {
		return errLockBusy
	}
	return err
}
