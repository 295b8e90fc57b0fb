package testkit

import (
	"context"
	"time"

	"github.com/shardmysql/shardmysql/internal/config/dsn"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/journal"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
)

// InstallJournals gives the sharded tables the journals that a topology declares,
// and removes their others. Readers can use a journal from about a second later.
func (f *Fixture) InstallJournals(ctx context.Context, access Access) error {
	return f.EachSourceJournals(ctx, access, func(conn *backend.Conn, wanted journal.Wanted) error {
		return journal.Install(ctx, conn, wanted, time.Minute)
	})
}

// EachSourceJournals calls work with root's connection to each source, and the
// journals that a topology declares there.
func (f *Fixture) EachSourceJournals(ctx context.Context, access Access, work func(*backend.Conn, journal.Wanted) error) error {
	name, err := f.DSN(access)
	if err != nil {
		return err
	}
	top, options, err := dsn.Parse(name)
	if err != nil {
		return err
	}
	l, err := layout.New(top)
	if err != nil {
		return err
	}
	for source, database := range f.Sources {
		l.Sources[source].Config = f.Server.Config(database)
	}
	cluster, err := backend.NewCluster(l.Sources, options)
	if err != nil {
		return err
	}
	defer cluster.Close()
	for source := range l.Sources {
		err := cluster.Attend(ctx, source, func(conn *backend.Conn) error {
			wanted, err := declaredJournals(ctx, conn, l, source)
			if err != nil {
				return err
			}
			return work(conn, wanted)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func declaredJournals(ctx context.Context, conn *backend.Conn, l *layout.Layout, source int) (journal.Wanted, error) {
	wanted := journal.Wanted{}
	for _, table := range l.Tables() {
		for _, shard := range table.On(source) {
			if wanted[shard] = nil; table.Journal == nil {
				continue
			}
			def, err := schema.NewNames(l).ReadShard(ctx, conn, source, shard)
			if err != nil {
				return nil, err
			} else if def == nil {
				continue // CREATE TABLE through the driver will install it
			}
			if wanted[shard], err = journal.NewSpec(shard, def, table.Journal); err != nil {
				return nil, err
			}
		}
	}
	return wanted, nil
}
