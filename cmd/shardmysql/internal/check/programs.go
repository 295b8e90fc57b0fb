package check

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/analyze/program"
)

// programs reports the views, routines, triggers, foreign keys and events that
// would not do what they do on one MySQL.
func (c *checker) programs(ctx context.Context) {
	if slices.Contains(c.settings, nil) {
		return // a source that cannot be used is a finding already
	}
	catalog := program.NewCatalog(c.Layout, c.catalog, c.cluster)
	findings, err := catalog.Survey(ctx, c.session)
	for _, f := range findings {
		c.found(Warning, Programs, f.Subject, "%v", f.Refusal)
	}
	c.failed(0, err)
}
