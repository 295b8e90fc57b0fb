package ddl

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// definition is what a CREATE or ALTER says of one table.
type definition struct {
	*planner
	template template
	subject  tableName
	// touchesLogical says that the table is sharded or broadcast, or refers to one that is.
	touchesLogical bool

	// uniques and primary hold the whole columns of each unique key that is added.
	uniques [][]string
	primary []string
	// colocatedParent is a table that a foreign key refers to by the shard keys.
	colocatedParent *layout.Table
	// added and changed are the columns that an ALTER defines.
	added, changed []column
}

// column is a column's name and the tokens that define it.
type column struct {
	name string
	sqltext.Span
}

func (p *planner) define(subject tableName) *definition {
	d := &definition{planner: p, template: template{text: p.Statement}, subject: subject, touchesLogical: subject.logical}
	d.template.addSubject(subject)
	return d
}

// Steps sends the template to each shard.
func (d *definition) Steps(ctx context.Context, call *exec.Call) ([]exec.Step, error) {
	j := newJob(call)
	sites, err := j.survey(ctx, d.subject.table)
	if err != nil {
		return nil, err
	}
	targets := make([]exec.Target, len(sites))
	for i, at := range sites {
		targets[i] = j.target(at.Shard, d.template.render(at))
	}
	return exec.Steps("define", exec.FanOut, targets...), nil
}

// element reads a column, an index or a constraint.
func (d *definition) element(span sqltext.Span) error {
	at, name := span.From, -1
	if d.Is(at, "CONSTRAINT") {
		if at = d.skipCondition(at + 1); !d.Is(at, "PRIMARY", "UNIQUE", "FOREIGN", "CHECK") {
			name, at = at, at+1
		}
	}
	open := d.Find(sqltext.Span{From: min(at, span.To), To: span.To}, "(")
	switch {
	case d.Is(at, "PRIMARY"):
		d.primary = d.wholeColumns(open)
	case d.Is(at, "UNIQUE"):
		d.uniques = append(d.uniques, d.wholeColumns(open))
	case d.Is(at, "CHECK"):
		d.template.addName(name, newCheck)
	case d.Is(at, "FOREIGN"):
		if index := d.skipCondition(at + 2); name < 0 && index < open {
			d.template.addName(index, newForeignIndex)
		}
		d.template.addName(name, newForeignKey)
		return d.reference(d.wholeColumns(open), span)
	case d.Is(at, "INDEX", "KEY", "FULLTEXT", "SPATIAL"), d.Is(at, "PERIOD") && d.Is(at+1, "FOR"):
	default:
		c, err := d.column(span)
		d.added = append(d.added, c)
		return err
	}
	return nil
}

// column reads a name and a column's definition.
func (d *definition) column(span sqltext.Span) (column, error) {
	c := column{name: d.Name(span.From), Span: sqltext.Span{From: min(span.From+1, span.To), To: span.To}}
	for i := c.From; i < c.To; i = d.Next(i) {
		switch {
		case d.Is(i-1, "AFTER"):
		case d.Is(i, "UNIQUE", "SERIAL"):
			d.uniques = append(d.uniques, []string{c.name})
		case d.Is(i, "KEY") && !d.Is(i-1, "UNIQUE"):
			d.primary = []string{c.name}
		case d.Is(i, "CONSTRAINT") && d.Is(i+2, "CHECK"):
			d.template.addName(i+1, newCheck)
		case d.Is(i, "CONSTRAINT") && d.Is(i+2, "REFERENCES"):
			d.template.addName(i+1, newForeignKey)
		}
	}
	return c, d.reference([]string{c.name}, c.Span)
}

// wholeColumns reads the parts of a key. A prefix or an expression gives "".
func (d *definition) wholeColumns(open int) []string {
	if !d.Is(open, "(") {
		return nil
	}
	var columns []string
	for _, part := range d.Split(d.Inside(open), ",") {
		if d.Is(part.From+1, "(") {
			columns = append(columns, "")
		} else {
			columns = append(columns, d.Name(part.From))
		}
	}
	return columns
}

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
