package exec

import (
	"context"
	"slices"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Header returns the columns of a SELECT or UNION on logical tables, or the
// error that a server finds in it. It reads no rows.
func (c *Call) Header(ctx context.Context, query sqltext.Expr) (Header, error) {
	p, err := c.probe(query)
	if err != nil {
		return nil, err
	}
	return c.Ask(ctx, p.address(p.empty), nil)
}

// probe is a query without its rows, for a source that has a shard of each of its tables.
type probe struct {
	text    *sqltext.Statement
	empty   sqltext.Expr
	address func(sqltext.Expr) Target
}

func (c *Call) probe(query sqltext.Expr) (probe, error) {
	text := sqltext.Scan(query.SQL, c.Names)
	if err := text.Parse(); err != nil {
		return probe{}, err
	}
	for source := range c.Layout.Sources {
		physical := func(logical string) string {
			t := c.Layout.Table(logical)
			if t == nil {
				return logical
			}
			if i := slices.IndexFunc(t.Shards, func(s layout.Shard) bool { return s.Source == source }); i >= 0 {
				return t.Shards[i].Table
			}
			return ""
		}
		if slices.ContainsFunc(text.Refs, func(ref sqltext.TableRef) bool { return physical(ref.Table) == "" }) {
			continue
		}
		return probe{text, text.WithoutRows(sqltext.Binding{Args: query.Args, Physical: physical}), func(e sqltext.Expr) Target {
			target := Target{Source: source, Statement: c.Statement(e)}
			if len(text.Refs) > 0 {
				target.Logical, target.Physical = text.Refs[0].Table, physical(text.Refs[0].Table)
			}
			return target
		}}, nil
	}
	return probe{}, fault.Refuse("combine tables of which no one source has a shard each", "query them one by one")
}
