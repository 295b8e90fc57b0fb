package sequence

import (
	"context"
	"fmt"

	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/fault"
)

// Step says which numbers are ids: Offset, and each Increment after it.
type Step struct{ Increment, Offset uint64 }

// StepOf returns the first source's auto_increment_increment and _offset.
func StepOf(ctx context.Context, s *session.Session) (Step, error) {
	settings, err := s.Settings(ctx, 0)
	switch {
	case err != nil:
		return Step{}, err
	case settings.IDIncrement == 1:
		return Step{1, 1}, nil
	case settings.IDOffset > settings.IDIncrement:
		return Step{}, fault.Refuse(
			fmt.Sprintf("generate ids while auto_increment_offset (%d) is above auto_increment_increment (%d), since servers then follow no one rule",
				settings.IDOffset, settings.IDIncrement),
			"lower auto_increment_offset in the DSN of source "+s.Cluster().Name(0))
	}
	return Step{settings.IDIncrement, settings.IDOffset}, nil
}

// After returns the first id above a number.
func (s Step) After(n uint64) uint64 {
	return (n+s.Increment-s.Offset)/s.Increment*s.Increment + s.Offset
}

// span returns how far the last of count ids lies beyond the first.
func (s Step) span(count uint64) uint64 { return (count - 1) * s.Increment }
