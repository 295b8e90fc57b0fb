package check

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"

	"github.com/shardmysql/shardmysql/internal/analyze/program"
	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/commit"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/value"
)

// sources connects to each source, and compares their settings.
func (c *checker) sources(ctx context.Context) []Source {
	c.settings = make([]*value.Settings, len(c.Layout.Sources))
	connect := func(source int) {
		ctx, cancel := context.WithTimeout(ctx, c.Options.WaitTimeout)
		defer cancel()
		var err error
		if c.settings[source], err = c.cluster.Settings(ctx, source); err != nil {
			c.settings[source] = nil
			c.failed(source, err)
		}
	}
	connect(0) // the others are compared with it as they connect
	var others sync.WaitGroup
	for source := 1; source < len(c.settings); source++ {
		others.Go(func() { connect(source) })
	}
	others.Wait()

	var sources []Source
	first := slices.IndexFunc(c.settings, func(s *value.Settings) bool { return s != nil })
	for source, settings := range c.settings {
		sources = append(sources, Source{Name: c.cluster.Name(source)})
		if settings != nil {
			sources[source].Version = settings.Version
			c.compareReleases(source, first)
			c.writable(ctx, source)
		}
	}
	return sources
}

// causeOf returns the check that an error of a source falls under.
func causeOf(err error) Name {
	_, differs := errors.AsType[*fault.SettingsError](err)
	_, lacksGrant := errors.AsType[*fault.GrantError](err)
	switch {
	case differs || fault.IsRefusal(err):
		return Settings
	case lacksGrant || denied(err):
		return Grants
	}
	return Reachability
}

var release = regexp.MustCompile(`^\d+\.\d+`)

// compareReleases covers the one difference that the driver does not refuse at connect.
func (c *checker) compareReleases(source, reference int) {
	if got, want := release.FindString(c.settings[source].Version), release.FindString(c.settings[reference].Version); got != want {
		c.found(Warning, Settings, c.cluster.Name(source), "the server's release is %s, but %s on %s, so a result can depend on the shard: make them equal",
			got, want, c.cluster.Name(reference))
	}
}

func (c *checker) writable(ctx context.Context, source int) {
	c.inspect(ctx, source, func(conn *backend.Conn) error {
		rows, err := conn.QueryText(ctx, "SELECT @@read_only")
		if err == nil && rows[0][0] != "0" && rows[0][0] != "OFF" {
			c.found(Warning, Settings, c.cluster.Name(source), "the server is read_only, so writes fail: name the primary, unless the program only reads")
		}
		return err
	})
}

// commits looks at what commits across sources need, and at those left halfway.
func (c *checker) commits(ctx context.Context, coordinator *commit.Coordinator) {
	report := coordinator.Check(ctx)
	usable := map[string]bool{}
	for source, settings := range c.settings {
		usable[c.cluster.Name(source)] = settings != nil
	}
	for _, problem := range report.Problems {
		_, link := errors.AsType[*fault.SourceError](problem.Err)
		switch check := causeOf(problem.Err); {
		case !usable[problem.Source]:
		case problem.Lost:
			c.found(Error, InDoubt, problem.Source, "%v", problem.Err)
		case check == Grants || link:
			c.found(Error, check, problem.Source, "%v", problem.Err)
		default:
			c.found(Warning, Settings, problem.Source, "%v", problem.Err)
		}
	}
	for _, branch := range report.Branches {
		c.found(Warning, InDoubt, branch.Source, "branch %s is prepared and holds its locks: %s", branch.XID, fates[branch.Outcome])
	}
}

var fates = map[commit.Outcome]string{
	commit.WillCommit:   "any program that runs on this topology will commit it",
	commit.WillRollBack: "any program that runs on this topology will roll it back",
	commit.Undecided:    "its commit is under way, or the source that decides it does not answer",
	commit.Foreign:      "no source of this topology decides it, so it is left to the program that began it",
}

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
