package session

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/conn/commit"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// level returns the isolation level, as SQL, of the session's transaction or next statement.
func (s *Session) level(ctx context.Context) (string, error) {
	if s.tx != nil && s.tx.level != "" {
		return s.tx.level, nil
	}
	source, err := s.cluster.AnyReached(ctx)
	if err != nil {
		return "", err
	}
	settings, err := s.Settings(ctx, source)
	if err != nil {
		return "", err
	}
	return strings.Replace(settings.Isolation, "-", " ", 1), nil
}

// namesLevel reports whether a SET or the first source's DSN has chosen the session's isolation level.
func (s *Session) namesLevel() bool {
	return slices.ContainsFunc([]string{"transaction_isolation", "tx_isolation"}, func(name string) bool {
		return s.state.Literal(systemPrefix+name) != "" || s.cluster.Config(0).Params[name] != ""
	})
}

// BeforeRead is called before a query that takes no locks. In a transaction that
// is read-only or has asked for REPEATABLE READ, the first call takes the snapshots of all sources.
func (s *Session) BeforeRead(ctx context.Context) error {
	tx := s.tx
	if tx == nil || !tx.oneView || tx.viewed || s.factory.options.Snapshot == options.SnapshotShard {
		return nil
	}
	if level, err := s.level(ctx); err != nil || level != commit.RepeatableRead {
		return err
	}
	if err := s.checkTransaction(ctx); err != nil {
		return err
	}
	earlier := slices.Clone(tx.branches)
	sources := make([]int, s.cluster.Len())
	for source := range sources {
		sources[source] = source
	}
	// A source that is down fails only the statements that need it.
	err := s.touch(ctx, sources)
	for down, ok := errors.AsType[*fault.SourceError](err); ok && ctx.Err() == nil; down, ok = errors.AsType[*fault.SourceError](err) {
		at := slices.IndexFunc(sources, func(source int) bool { return s.cluster.Name(source) == down.Source })
		if at < 0 {
			break
		}
		sources = slices.Delete(sources, at, at+1)
		err = s.touch(ctx, sources)
	}
	if err != nil {
		return err
	}
	tx.viewed = true
	switch err = s.align(ctx, sources, func(b *branch) bool { return !slices.Contains(earlier, b) }); {
	case errors.Is(err, commit.ErrTorn):
		return s.Abandon(ctx)
	case err != nil:
		s.abandon(ctx, err)
	}
	return err
}

// KeepsSnapshots reports whether the session is in a transaction at REPEATABLE READ.
func (s *Session) KeepsSnapshots(ctx context.Context) bool {
	level, _ := s.level(ctx)
	return s.tx != nil && level == commit.RepeatableRead
}

// OneView reports whether the session's transaction must keep the snapshots that it has.
func (s *Session) OneView() bool { return s.tx != nil && s.tx.viewed }

// ReadFrom is called before a plain read of one source. If that was down when a
// transaction took its one view, it must agree with that view.
func (s *Session) ReadFrom(ctx context.Context, source int) error {
	if s.tx == nil || s.tx.branch(source).hasRead() {
		return nil
	}
	err := s.align(ctx, []int{source}, func(*branch) bool { return false })
	if errors.Is(err, commit.ErrTorn) {
		return s.Abandon(ctx)
	}
	return err
}

func (b *branch) hasRead() bool { return b != nil && b.Read }

// align makes sure that the transaction's snapshots of the sources have each commit
// whole. Spare says that a branch holds nothing, and so may begin again.
func (s *Session) align(ctx context.Context, sources []int, spare func(*branch) bool) error {
	if err := s.checkTransaction(ctx); err != nil {
		return err
	}
	if s.tx.viewed && !slices.ContainsFunc(sources, func(source int) bool { return !s.tx.branch(source).hasRead() }) {
		return nil
	}
	if err := s.touch(ctx, sources); err != nil {
		return err
	}
	defer s.cluster.EndFanout(s.held())
	var branches, spares []*commit.Branch
	for _, b := range s.tx.branches {
		if !slices.Contains(sources, b.Conn.Source()) && (!s.tx.viewed || !b.Read) {
			continue
		}
		if branches = append(branches, b.Branch); spare(b) {
			spares, b.saved = append(spares, b.Branch), 0
		}
	}
	err := s.tx.Align(ctx, branches, spares)
	for _, b := range branches {
		b.Read = b.Read || err == nil || errors.Is(err, commit.ErrTorn)
	}
	return err
}

// Abandon ends a transaction that cannot read on without seeing part of a commit.
// Its error is a deadlock's, on which programs run a transaction again.
func (s *Session) Abandon(ctx context.Context) error {
	err := errno.New(errno.LockDeadlock, "The transaction's snapshots hold part of a commit across sources; try restarting transaction")
	s.abandon(ctx, err)
	return err
}

func (s *Session) abandon(ctx context.Context, cause error) {
	s.tx.abort(cause)
	_ = s.checkTransaction(ctx) // It rolls back, and later statements get its error.
}
