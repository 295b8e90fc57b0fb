// Package engine plans statements and runs them on virtual connections. It
// decides what kind a statement is; the packages below it do the rest.
package engine

import (
	"errors"

	"github.com/shardmysql/shardmysql/internal/analyze/program"
	"github.com/shardmysql/shardmysql/internal/cache"
	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/changes"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/read"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// planCacheBytes bounds the cache of plans.
const planCacheBytes = 32 << 20

// Engine is the state of one connector. It is safe for concurrent use.
type Engine struct {
	env      *exec.Env
	cluster  *backend.Cluster
	programs *program.Catalog
	aliases  aliases
	reads    *read.Planner
	plans    *cache.Cache[string, *Plan]
}

// New returns an engine. It connects to no server.
func New(l *layout.Layout, o options.Options) (*Engine, error) {
	cluster, err := backend.NewCluster(l.Sources, o)
	if err != nil {
		return nil, err
	}
	e := &Engine{cluster: cluster, aliases: aliasesOf(l), plans: cache.New[string, *Plan](planCacheBytes)}
	e.env = &exec.Env{
		Options:  o,
		Layout:   l,
		Names:    names(l),
		Catalog:  schema.NewCatalog(l),
		Ledger:   changes.New(l),
		Sessions: session.NewFactory(cluster, o),
		Planner:  inputs{e},
	}
	e.programs = program.NewCatalog(l, e.env.Catalog, cluster)
	if e.reads, err = read.NewPlanner(e.env); err != nil {
		return nil, errors.Join(err, e.closeServers())
	}
	return e, nil
}

func names(l *layout.Layout) sqltext.Names {
	return sqltext.Names{
		Database: l.Sources[0].Config.DBName,
		Listed: func(name string) string {
			if t := l.Table(name); t != nil {
				return t.Name
			}
			return ""
		},
	}
}

// Pools returns a snapshot of the pools.
func (e *Engine) Pools() backend.Stats { return e.cluster.Stats() }

// Close ends the engine's background work and closes its connections.
func (e *Engine) Close() error {
	e.reads.Close()
	return e.closeServers()
}

func (e *Engine) closeServers() error {
	e.programs.Close()
	e.env.Catalog.Close()
	return errors.Join(e.env.Sessions.Close(), e.cluster.Close())
}

type inputs struct{ *Engine }

func (i inputs) Plan(statement sqltext.Expr) (exec.Input, error) {
	plan, err := i.Engine.Plan(statement.SQL)
	if err != nil {
		return exec.Input{}, err
	}
	return exec.Input{Node: plan.operator, Slots: statement.Args}, nil
}
