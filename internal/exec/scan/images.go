package scan

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strconv"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/exec/merge"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Image is a change to a scan's rows.
type Image struct {
	// Row has a rank and a shard, but no values.
	merge.Row
	Sign   int64
	Sealed bool
}

// Changes is what a shard's journal holds after a marker.
type Changes struct {
	Images []Image
	// Last is the latest marker. It is zero if the given one is gone, or the images are too many.
	Last   journal.Marker
	Server string
}

// Changes reads each shard's images after its marker, in one round. A zero marker
// stands for the latest. All shards must have an epoch in the proof. Unless inView is set, any snapshots will do.
func (s *Scan) Changes(ctx context.Context, p *Proof, after []journal.Marker, inView bool) ([]Changes, error) {
	fan := exec.Fan{Targets: make([]exec.Target, len(s.Places)), Hint: !inView}
	for shard, place := range s.Places {
		table := sqltext.Quote(p.journals[shard].Name)
		var b sqltext.Builder
		b.Text("SELECT IF(", journal.Sign, " = 0, CAST(", journal.ServerRun, " AS BINARY), NULL), ", journal.Batch, ", ", journal.Sign, " + 0, ").Add(sqltext.Expr(s.helpers(s.orderOn(shard).Keys, false)))
		b.Text(" FROM ", table, " AS ", sqltext.Quote(s.Scope.Top.Items[0].Name), " WHERE ", journal.Batch, " >= ")
		if after[shard] == 0 {
			b.Text("(SELECT MAX(", journal.Batch, ") FROM ", table, " WHERE ", journal.Batch, " < ", strconv.FormatInt(journal.Unsealed, 10), ")")
		} else {
			b.Text(strconv.FormatInt(int64(after[shard]), 10))
		}
		if !s.Select.Where.Empty() {
			b.Text(" AND (", journal.Sign, " = 0 OR (").Add(s.Select.Render(s.Select.Where, s.Call.Binding(place))).Text("))")
		}
		fan.Targets[shard] = s.Call.Target(place, b.Text(" LIMIT ", strconv.Itoa(journal.Kept)).Expr())
	}
	all := make([]Changes, len(s.Places))
	return all, s.Call.Gather(ctx, fan, func(shard int, rows exec.Rows) error {
		var c Changes
		count, found := 0, after[shard] == 0
		err := exec.Each(rows, func(row []driver.Value) error {
			server, _ := row[0].([]byte)
			batch, isBatch := row[1].(int64)
			sign, isSign := row[2].(int64)
			if count++; !isBatch || !isSign {
				return fmt.Errorf("shardmysql: the journal of %s has a row that is no image", s.Call.ShardName(&fan.Targets[shard]))
			} else if sign == 0 {
				c.Server, c.Last, found = string(server), max(c.Last, journal.Marker(batch)), found || journal.Marker(batch) == after[shard]
				return nil
			}
			rank, err := s.Order.Rank(nil, row)
			c.Images = append(c.Images, Image{Row: merge.Row{Rank: rank, Stream: shard}, Sign: sign, Sealed: batch != journal.Unsealed})
			return err
		})
		if found && count < journal.Kept {
			all[shard] = c
			p.journals[shard].See(c.Last)
		}
		return err
	})
}
