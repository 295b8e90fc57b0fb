package ddl

import (
	"context"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// like plans CREATE TABLE ... LIKE model.
func (c *create) like(model tableName) (exec.Node, error) {
	absent := slices.ContainsFunc(c.subject.table.Shards, func(s layout.Shard) bool { return model.table.On(s.Source) == nil })
	switch {
	case !c.subject.logical && !model.logical:
		return c.asWritten, nil
	case absent && !model.logical && model.To-model.From > 1 && !strings.EqualFold(c.Name(model.From), c.env.Names.Database):
		return nil, fault.Refuse("create "+c.subject.table.Name+" LIKE a table of another database", "spell out its columns")
	case absent:
		return exec.Choice(func(ctx context.Context, call *exec.Call) (exec.Node, error) {
			return c.spelledOut(ctx, call, model.table)
		}), nil
	case model.logical:
		c.template.add(model.Span, func(at site) string { return sqltext.Quote(model.table.On(at.Source)[0]) })
	}
	return c, nil
}

// spelledOut plans CREATE TABLE ... LIKE a model that is absent from some source
// of the new table, by the model's definition as it is now.
func (c *create) spelledOut(ctx context.Context, call *exec.Call, like *layout.Table) (exec.Node, error) {
	j := newJob(call)
	face := like.Shards[schema.Face(like)]
	creation, err := j.showCreate(ctx, face)
	if err != nil {
		return nil, err
	}
	if creation == nil {
		return nil, schema.NoSuchTable(call.Layout, like.Name)
	}
	// The servers show a character that utf8mb3 lacks as a question mark.
	if creation.View || strings.Contains(creation.Text, "?") {
		return nil, fault.Refuse("copy the definition of "+like.Name+" to another source", "spell out the columns of "+c.subject.table.Name)
	}
	settings, err := call.Session.Settings(ctx, face.Source)
	if err != nil {
		return nil, err
	}

	// As with LIKE: no counter, no foreign keys, and on MySQL new names for checks.
	model := sqltext.Scan(schema.WithCounter(creation.Text, 0), call.Names)
	open := model.Find(model.All(), "(")
	edits := []sqltext.Edit{sqltext.Replace(sqltext.Span{To: open}, sqltext.Plain(c.Text(sqltext.Span{To: c.subject.To})))}
	for _, element := range model.Split(model.Inside(open), ",") {
		switch constraint := model.Is(element.From, "CONSTRAINT"); {
		case constraint && model.Is(element.From+2, "FOREIGN"):
			edits = append(edits, sqltext.Remove(sqltext.Span{From: element.From - 1, To: element.To})) // with its comma
		case constraint && !settings.MariaDB:
			edits = append(edits, sqltext.Remove(sqltext.Span{From: element.From, To: element.From + 2}))
		}
	}
	input, err := call.Planner.Plan(sqltext.Plain(edited(model, edits...)))
	return input.Node, err
}
