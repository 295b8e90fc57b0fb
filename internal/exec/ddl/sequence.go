package ddl

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// restartSequence makes a table's ids follow its shards' counters, which DDL has just reset or set.
func restartSequence(ctx context.Context, call *exec.Call, t *layout.Table) error {
	return call.Sequences.Restart(ctx, call.Session, t)
}

// checkSequences refuses a default from one of MariaDB's sequences, if a source
// lacks it. Its server would not take the definition.
func (d *definition) checkSequences(ctx context.Context, j *job, sites []site) error {
	for _, use := range d.Sequences(d.All()) {
		name := d.Text(use.Sequence)
		for _, at := range sites {
			if !at.mariaDB || at.Source == 0 {
				continue
			}
			if _, err := j.queryText(ctx, at.Source, "SELECT LASTVAL("+name+")"); errno.Is(err, errno.UnknownSequences) {
				source := j.Layout.Sources[at.Source].Name
				return fault.Refuse("give "+d.subject.table.Name+" a default from the sequence "+name+", since source "+source+" lacks it",
					"create the sequence there too, with the mysql driver; all values will still come from the first source")
			}
		}
	}
	return nil
}
