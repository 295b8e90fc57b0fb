package seal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/conn/commit"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// A key is an identity row of version 2 in the table of commits, on which the
// accounts that write already have grants. Its detail is the secret.
const selectKeys = "SELECT detail FROM " + commit.TableName +
	" WHERE version = 2 AND kind = 'identity' AND LENGTH(detail) >= 32 ORDER BY created_at DESC, id LIMIT 10000"

const (
	// grace is how long the other sources get, once one has given what was wanted.
	grace = time.Second
	// visitTimeout bounds reading or storing on one source.
	visitTimeout = 5 * time.Second
)

// shelf is the keys that one source stores.
type shelf struct {
	keys []*Key
	// hidden says that the account may not read them, and err that the source did not answer.
	hidden bool
	err    error
}

func (s *shelf) find(wanted label) *Key {
	if i := slices.IndexFunc(s.keys, func(k *Key) bool { return k.label == wanted }); i >= 0 {
		return s.keys[i]
	}
	return nil
}

func unanswered(shelves []shelf) error {
	if i := slices.IndexFunc(shelves, func(s shelf) bool { return s.err != nil }); i >= 0 {
		return shelves[i].err
	}
	return nil
}

// readShelves asks all sources at once, outside any transaction of the caller's.
func readShelves(ctx context.Context, cluster *backend.Cluster, enough func(*shelf) bool) []shelf {
	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	shelves := make([]shelf, cluster.Len())
	failures := cluster.AskAll(ctx, grace, func(ctx context.Context, conn *backend.Conn) (bool, error) {
		s := &shelves[conn.Source()]
		rows, err := conn.QueryText(ctx, selectKeys)
		for _, row := range rows {
			s.keys = append(s.keys, newKey(stored, []byte(row[0])))
		}
		if number := errno.Of(err); number != 0 && conn.Lost() == nil {
			s.hidden, err = number != errno.NoSuchTable, nil
		}
		return enough(s), err
	})
	for source, err := range failures {
		if ended := cmp.Or(ctx.Err(), context.Canceled); errors.Is(err, ended) {
			err = fault.Unanswered(cluster.Name(source), ended)
		}
		shelves[source].err = err
	}
	return shelves
}

// storeOn adds a key to the sources that were seen to lack it, and reports whether any took it.
func storeOn(ctx context.Context, cluster *backend.Cluster, shelves []shelf, key *Key) bool {
	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	values := fmt.Sprintf("('%.16x', 2, 'identity', X'%x')", sha256.Sum256(key.secret), key.secret)
	var taken atomic.Bool
	var group sync.WaitGroup
	for source, s := range shelves {
		if s.err != nil || s.hidden || s.find(key.label) != nil {
			continue
		}
		group.Go(func() {
			// A source that does not take the key is tried again after keyLife.
			_ = cluster.ReserveForCatalog(ctx, source, func(conn *backend.Conn) error {
				if readOnly, err := conn.ReadOnly(ctx); readOnly || err != nil {
					return err
				}
				err := commit.InsertRow(ctx, conn, values)
				if err == nil {
					taken.Store(true)
				}
				return err
			})
		})
	}
	group.Wait()
	return taken.Load()
}
