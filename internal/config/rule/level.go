package rule

import (
	"errors"
	"slices"
	"strings"
)

// A Level is one choice on the way to a shard: of the source, or of the table.
// A shard's number is the sum of each level's choice times its Stride.
type Level struct {
	// Key is the column that makes the choice.
	Key    string
	Rule   *Rule
	Stride int
}

// Levels checks a table's rules, given its shards as "source.table". The
// source level comes first, and is absent if sourceKey is empty. Its errors
// are *SpecError.
func Levels(sourceKey string, sourceSpec Spec, key string, spec Spec, shards []string) ([]Level, error) {
	var levels []Level
	tables := len(shards)
	if sourceKey != "" {
		sources := make([]string, len(shards))
		for i, shard := range shards {
			sources[i], _, _ = strings.Cut(shard, ".")
		}
		distinct := slices.Compact(slices.Clone(sources))
		tables /= len(distinct)
		if !inEqualRuns(sources, distinct, tables) {
			return nil, invalid("shards", "two levels need the same number of tables on each source, listed source by source")
		}
		r, err := New(sourceSpec, len(distinct))
		if bad, ok := errors.AsType[*SpecError](err); ok {
			return nil, &SpecError{Key: "source." + bad.Key, Cause: bad.Cause}
		}
		levels = append(levels, Level{Key: sourceKey, Rule: r, Stride: tables})
	}
	r, err := New(spec, tables)
	if err != nil {
		return nil, err
	}
	return append(levels, Level{Key: key, Rule: r, Stride: 1}), nil
}

func inEqualRuns(sources, runs []string, length int) bool {
	if len(sources) != len(runs)*length || len(slices.Compact(slices.Sorted(slices.Values(runs)))) != len(runs) {
		return false
	}
	for i, source := range sources {
		if source != runs[i/length] {
			return false
		}
	}
	return true
}
