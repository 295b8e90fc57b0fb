package commit

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// tagLength is the number of hexadecimal digits in each of an XID's two tags.
const tagLength = 7

// place names a source by how the topology reaches it. That, unlike anything
// which a server reports or stores, is not copied with the server.
type place struct {
	// address is a hash of the source's name, network, address and database.
	address string
	// database is the tag of the database's name.
	database string
}

func placeOf(c *backend.Cluster, source int) place {
	config := c.Config(source)
	return place{
		address:  digest(c.Name(source), config.Net, config.Addr, config.DBName),
		database: digest(strings.ToLower(config.DBName))[:tagLength],
	}
}

// tag names the source in the XIDs that it decides.
func (p place) tag() string { return p.address[:tagLength] }

func digest(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
