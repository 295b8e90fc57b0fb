// Package dsn reads the string given to sql.Open: the name of a topology file,
// or a whole topology on one line, with the connector's options. No error
// holds a password.
package dsn

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/shardmysql/shardmysql/internal/config/options"
	"github.com/shardmysql/shardmysql/topology"
)

const forms = `write "file:shards.yaml", or "source=DSN source=DSN orders=mod(id)" with a go-sql-driver DSN for each source`

// ofUserFile matches the go-sql-driver DSN of a user who is named file.
var ofUserFile = regexp.MustCompile(`@(\w+\(.*\)|tcp|unix)?/`)

// Parse returns the checked topology and options that a DSN gives.
func Parse(dsn string) (*topology.Topology, options.Options, error) {
	var (
		t   *topology.Topology
		err error
	)
	reader := newOptionReader()
	dsn = strings.TrimSpace(dsn)
	if scheme, rest, _ := strings.Cut(dsn, ":"); strings.EqualFold(scheme, "file") && !ofUserFile.MatchString(rest) {
		t, err = parseFile(rest, reader)
	} else {
		t, err = parseLine(dsn, reader)
	}
	if err == nil {
		err = Check(reader.options)
	}
	if err != nil {
		return nil, options.Options{}, err
	}
	return t, reader.options, nil
}

func parseFile(rest string, reader *optionReader) (*topology.Topology, error) {
	path, query := rest, ""
	if at := strings.LastIndex(rest, "?"); at >= 0 {
		path, query = rest[:at], rest[at+1:]
	}
	if path = strings.TrimPrefix(path, "//"); path == "" {
		return nil, errors.New("shardmysql: the DSN names no file: " + forms)
	}
	for pair := range strings.SplitSeq(query, "&") {
		if pair == "" {
			continue
		}
		name, escaped, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil {
			return nil, fmt.Errorf("shardmysql: DSN option %s: a %% must be written %%25", name)
		}
		if err := reader.set(name, value); err != nil {
			return nil, err
		}
	}
	return topology.Load(path)
}
