package sqltext

import (
	"fmt"
	"unicode/utf8"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/fault"
)

// MaxBytes bounds every statement, and the others one that has to be parsed.
const (
	MaxBytes   = 64 << 20
	MaxNesting = 100
	MaxParams  = 65535
	// MaxDepth bounds the syntax tree, in which each OR of a chain is a level.
	// Much deeper, a walk would overflow the stack, which no program survives.
	MaxDepth = 100_000
)

// CheckSize refuses text that is too long. It comes before Scan, whose tokens
// take many times the text's memory.
func CheckSize(sql string) error {
	if len(sql) > MaxBytes {
		return fault.Refuse(fmt.Sprintf("run a statement of %d bytes (the limit is %d)", len(sql), MaxBytes),
			"pass large values as arguments, or split the statement")
	}
	return nil
}

// CheckWords refuses a bare word that is not UTF-8. Whether such a byte is a
// letter or a space, as 0xA0 is in latin1, depends on the character set, so it
// could hide a table's name or the start of a comment.
func (s *Statement) CheckWords() error {
	for _, t := range s.Tokens {
		if word := s.SQL[t.Start:t.End]; t.Kind == Word && !utf8.ValidString(word) {
			return fault.Refuse(fmt.Sprintf("read %.40q, which is not UTF-8", word), "put names in backquotes, and separate words by plain spaces")
		}
	}
	return nil
}

func (s *Statement) checkLimits() error {
	switch {
	case s.depth > MaxNesting:
		return fault.Refuse(fmt.Sprintf("run a statement with parentheses %d deep (the limit is %d)", s.depth, MaxNesting),
			"flatten its conditions")
	case s.Params > MaxParams:
		return fault.Refuse(fmt.Sprintf("run a statement with %d placeholders (the limit is %d)", s.Params, MaxParams),
			"split it into batches")
	}
	return CheckSize(s.SQL)
}

func (s *Statement) checkTreeDepth(tree sqlparser.Statement) (err error) {
	if len(s.Tokens) <= MaxDepth {
		return nil
	}
	depth := 0
	sqlparser.Rewrite(tree, func(*sqlparser.Cursor) bool {
		if depth == MaxDepth {
			err = fault.Refuse(fmt.Sprintf("run a statement with a chain of more than %d operators", MaxDepth), "use IN, or split it into batches")
			return false
		}
		depth++
		return true
	}, func(*sqlparser.Cursor) bool {
		depth--
		return err == nil
	})
	return err
}
