package options

import "github.com/go-sql-driver/mysql"

// Source is one database on one server.
type Source struct {
	// Name is also the source's id, which outlasts a change of its number or DSN.
	Name   string
	Config *mysql.Config
	// Shards gives the logical table of each physical table on the source.
	Shards map[string]string
}
