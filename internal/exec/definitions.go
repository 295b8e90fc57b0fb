package exec

import (
	"context"

	"github.com/shardmysql/shardmysql/internal/analyze/scope"
	"github.com/shardmysql/shardmysql/internal/conn/session"
)

// Definitions returns what the catalog and the call's session know now.
func (c *Call) Definitions(ctx context.Context) scope.Definitions { return definitions{ctx, c} }

type definitions struct {
	ctx  context.Context //nolint:containedctx // An analysis takes none.
	call *Call
}

func (d definitions) Settings() (*session.Settings, error) {
	settings, _, err := d.call.Settings(d.ctx)
	return settings, err
}

func (d definitions) Table(name string) (*scope.Table, error) {
	table := d.call.Layout.Table(name)
	def, err := d.call.Catalog.Table(d.ctx, d.call.Session, table)
	if err != nil {
		return nil, err
	}
	settings, err := d.Settings()
	if err != nil {
		return nil, err
	}
	return scope.NewTable(d.call.Layout, table, def, settings)
}
