package seal

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"sync"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// iterations makes a token a slow way to test guesses at what its key came from.
const iterations = 600_000

// fallback returns the key of an account that can neither read nor store one.
// It comes from the account's password, or else from a server's unique id. With
// neither, nothing secret is shared, and the key is this process's alone.
func (r *Keyring) fallback(ctx context.Context, cluster *backend.Cluster, shelves []shelf, current *Key) (*Key, error) {
	if key, err := r.derive(ctx, cluster, fromPassword); key != nil || err != nil {
		return key, err
	}
	for source, s := range shelves {
		if s.err != nil {
			continue
		}
		if key, err := r.derive(ctx, cluster, fromServer+origin(source)); key != nil || err != nil {
			return key, err
		}
		if current != nil {
			return current, nil
		}
		return newKey(stored, NewSecret()), nil
	}
	return nil, unanswered(shelves)
}

// derive returns the key of an origin, or nil if this connector has none.
func (r *Keyring) derive(ctx context.Context, cluster *backend.Cluster, from origin) (*Key, error) {
	var secret, salt string
	if from == fromPassword {
		for source := 0; source < cluster.Len() && secret == ""; source++ {
			config := cluster.Config(source)
			secret, salt = config.Passwd, config.User+"\x00"+config.DBName
		}
	} else if source := int(from - fromServer); source < cluster.Len() {
		salt = cluster.Config(source).DBName
		err := cluster.ReserveForCatalog(ctx, source, func(conn *backend.Conn) error {
			rows, err := conn.QueryText(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'server_uid')")
			if len(rows) > 0 {
				secret = rows[0][1] + "\x00" + conn.Fingerprint()
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if secret == "" {
		return nil, nil
	}
	stretch, _ := r.derived.LoadOrStore([3]any{from, secret, salt}, sync.OnceValues(func() (*Key, error) {
		stretched, err := pbkdf2.Key(sha256.New, secret, []byte("shardmysql cursor\x00"+salt), iterations, secretSize)
		if err != nil {
			return nil, err
		}
		return r.remember(newKey(from, stretched)), nil
	}))
	return stretch.(func() (*Key, error))()
}
