package commit

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// formatID marks an XID as this driver's: it reads "SMX1".
const formatID = 0x534d5831

// xid names a branch. Its gtrid is table and transaction, and its bqual is owner.
type xid struct {
	// table is an identity that the decision table stores, and transaction the
	// key of the decision row. Each is 32 hexadecimal digits.
	table, transaction string
	// owner is the Token of the branch's connection. From version 2, a dot and
	// the tags follow, which a reader of version 1 passes over.
	owner string
}

// tags returns the tags of the branch's database and of its decider. Both are
// empty in version 1.
func (x xid) tags() (database, decider string) {
	if fields := strings.Split(x.owner, "."); len(fields) > 4 && len(fields[4]) == 2*tagLength {
		return fields[4][:tagLength], fields[4][tagLength:]
	}
	return "", ""
}

// String returns the XID as SQL.
func (x xid) String() string {
	return fmt.Sprintf("'%s%s','%s',%d", x.table, x.transaction, x.owner, formatID)
}

func newID() string {
	var id [16]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

var (
	idPattern = regexp.MustCompile(`^[0-9a-f]{32}$`)
	xidData   = regexp.MustCompile(`^([0-9a-f]{32})([0-9a-f]{32})([0-9a-f.]+)$`)
)

// listBranches returns this driver's prepared branches on a connection's server.
func listBranches(ctx context.Context, conn *backend.Conn) ([]xid, error) {
	rows, err := conn.QueryText(ctx, "XA RECOVER")
	if err != nil {
		return nil, err
	}
	var branches []xid
	for _, row := range rows {
		format, gtridLength, data := row[0], row[1], row[3]
		if parts := xidData.FindStringSubmatch(data); parts != nil && format == strconv.Itoa(formatID) && gtridLength == "64" {
			branches = append(branches, xid{table: parts[1], transaction: parts[2], owner: parts[3]})
		}
	}
	return branches, nil
}

// tagLength is the number of hexadecimal digits in each of an XID's two tags.
const tagLength = 7

// place names a source by how the topology reaches it. That, unlike anything
// which a server reports or stores, is not copied with the server.
type place struct {
	// address is a hash of the source's name, network, address and database.
	address string
	// database is the tag of the database's name.
	database string
	// scope marks the source's slots.
	scope string
}

func placeOf(c *backend.Cluster, source int) place {
	config := c.Config(source)
	return place{
		address:  digest(c.Name(source), config.Net, config.Addr, config.DBName),
		database: digest(strings.ToLower(config.DBName))[:tagLength],
		scope:    digest(c.Name(source), config.DBName)[:scopeLength],
	}
}

// tag names the source in the XIDs that it decides.
func (p place) tag() string { return p.address[:tagLength] }

func digest(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
