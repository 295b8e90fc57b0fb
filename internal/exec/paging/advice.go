package paging

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
)

// Advise returns the step that says why rows are counted and not taken from a journal,
// and what would spare that. What names the rows. It returns none if they are not counted.
func Advise(ctx context.Context, call *exec.Call, rows scan.Counted, places []scope.Place, technique exec.Technique, what string) []exec.Step {
	reason := whyCounted(ctx, call, rows, places)
	if reason == "" {
		return nil
	}
	return []exec.Step{exec.LocalStep("advice", technique, what+" are counted each time, because "+reason)}
}

func whyCounted(ctx context.Context, call *exec.Call, rows scan.Counted, places []scope.Place) string {
	if rows.Obstacle != "" {
		return rows.Obstacle
	}
	table, lacking := rows.Scope.Tables[0], strings.Join(rows.Unjournaled(), ", ")
	switch {
	case len(table.Def.Primary) == 0:
		return table.Name + " has no primary key"
	case table.Journal == nil:
		return fmt.Sprintf("%s has no journal: declare journal: [%s] in the topology, and run shardmysql apply", table.Name, lacking)
	case lacking != "":
		return fmt.Sprintf("the journal of %s lacks %s: add that in the topology, and run shardmysql apply", table.Name, lacking)
	}
	if obstacle := scan.CallObstacle(ctx, call); obstacle != "" {
		return obstacle
	}
	for _, place := range places {
		physical := place.Physical(table.Name)
		if problem := call.Journals.After(ctx, place.Source, time.Now().Add(-journal.RecheckAge)).Shard(physical).Problem; problem != "" {
			if problem == journal.Missing {
				problem += ": run shardmysql apply"
			}
			return fmt.Sprintf("of shard %s.%s: %s", call.Layout.Sources[place.Source].Name, physical, problem)
		}
	}
	return ""
}

// advise is Advise for a page that is not near the start, with the index that it lacks.
func (s *search) advise(ctx context.Context, technique exec.Technique) (steps []exec.Step) {
	if index := s.WantedIndex(); index != "" {
		work := "the count reads each row for its filter"
		if !s.Indexed {
			work = "every round sorts all rows"
		}
		steps = append(steps, exec.LocalStep("advice", technique, work+": add INDEX ("+index+") to "+s.Scope.Tables[0].Name))
	}
	return append(steps, Advise(ctx, s.Call, s.Counted(), s.Places, technique, "the rows before the page")...)
}
