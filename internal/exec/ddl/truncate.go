package ddl

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

// truncate is TRUNCATE TABLE.
type truncate struct{ *definition }

func (p *planner) truncate(at int) (exec.Node, error) {
	subject := p.tableAt(at)
	if !subject.logical {
		return p.asWritten, nil
	}
	return &truncate{p.define(subject)}, nil
}

func (t *truncate) Run(ctx context.Context, call *exec.Call) (exec.Result, error) {
	j, end := begin(call, t.subject)
	defer end()
	sites, err := j.surveyWhole(ctx, t.subject.table)
	if err != nil {
		return exec.Result{}, err
	}
	// A source that will object goes first, while nothing is lost yet.
	for i, at := range sites {
		if referenced, err := j.referenced(ctx, []layout.Shard{at.Shard}); err != nil {
			return exec.Result{}, err
		} else if referenced {
			sites[0], sites[i] = sites[i], sites[0]
			break
		}
	}
	if err := j.change(ctx, &t.template, sites...); err != nil {
		return exec.Result{}, err
	}
	return exec.Result{}, restartSequence(ctx, call, t.subject.table)
}
