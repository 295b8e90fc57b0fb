package seal

import (
	"context"
	"sync"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
)

// keyLife is how long a key seals before the sources are asked again. Another
// account may have stored one meanwhile, or an administrator deleted it.
const keyLife = time.Minute

// Keyring holds the keys of one connector. Its zero value is ready, and it is
// safe for concurrent use.
//
// It seals with a key that the sources store, and stores one if there is none.
// Every stored key opens, so processes that store one at once need not agree.
// An account that can neither read nor store a key derives one.
type Keyring struct {
	known   sync.Map // label -> *Key
	derived sync.Map // what a key is derived from -> func() (*Key, error)

	mu       sync.Mutex
	current  *Key
	chosenAt time.Time
	choosing *choice
}

// choice is one search for the key to seal with.
type choice struct {
	done chan struct{}
	key  *Key
	err  error
}

type secretKey struct{}

// WithSecret returns a context in which boxes are sealed and opened by the
// caller's own secret, and the sources are not asked.
func WithSecret(ctx context.Context, secret []byte) context.Context {
	return context.WithValue(ctx, secretKey{}, newKey(stored, secret))
}

// Sealing returns the key to seal with. Only a connector's first calls wait for the sources.
func (r *Keyring) Sealing(ctx context.Context, cluster *backend.Cluster) (*Key, error) {
	if key, ok := ctx.Value(secretKey{}).(*Key); ok {
		return key, nil
	}
	r.mu.Lock()
	current := r.current
	if r.choosing == nil && (current == nil || time.Since(r.chosenAt) > keyLife) {
		c := &choice{done: make(chan struct{})}
		r.choosing = c
		cluster.Go(func(ctx context.Context) {
			defer close(c.done)
			c.key, c.err = r.choose(ctx, cluster, current)
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.choosing, r.chosenAt = nil, time.Now(); c.err == nil {
				r.current = r.remember(c.key)
			}
		})
	}
	c := r.choosing
	r.mu.Unlock()
	if current != nil {
		return current, nil
	}
	select {
	case <-c.done:
		return c.key, c.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *Keyring) remember(key *Key) *Key {
	r.known.Store(key.label, key)
	return key
}

// choose returns a stored key, which it copies to the sources that lack it so
// that tokens open while any of them is down.
func (r *Keyring) choose(ctx context.Context, cluster *backend.Cluster, current *Key) (*Key, error) {
	shelves := readShelves(ctx, cluster, func(*shelf) bool { return true })
	var key *Key
	for _, s := range shelves {
		if key == nil && len(s.keys) > 0 {
			key = s.keys[0]
		}
	}
	if key != nil {
		storeOn(ctx, cluster, shelves, key)
		return key, nil
	}
	if current != nil && unanswered(shelves) != nil {
		return current, nil
	}
	if key = newKey(stored, NewSecret()); storeOn(ctx, cluster, shelves, key) {
		return key, nil
	}
	return r.fallback(ctx, cluster, shelves, current)
}

// Open returns the text in a box.
func (r *Keyring) Open(ctx context.Context, cluster *backend.Cluster, box []byte) ([]byte, error) {
	wanted, err := labelOf(box)
	if err != nil {
		return nil, err
	}
	key, err := r.find(ctx, cluster, wanted)
	if err != nil {
		return nil, err
	}
	if key == nil || key.label != wanted {
		return nil, ErrUnknownKey
	}
	return key.open(box)
}

// find returns the key that a label could stand for, or nil.
func (r *Keyring) find(ctx context.Context, cluster *backend.Cluster, wanted label) (*Key, error) {
	if key, ok := ctx.Value(secretKey{}).(*Key); ok {
		return key, nil
	}
	if key, ok := r.known.Load(wanted); ok {
		return key.(*Key), nil
	}
	if wanted.origin() != stored {
		return r.derive(ctx, cluster, wanted.origin())
	}
	shelves := readShelves(ctx, cluster, func(s *shelf) bool { return s.find(wanted) != nil })
	for _, s := range shelves {
		if key := s.find(wanted); key != nil {
			return r.remember(key), nil
		}
	}
	return nil, unanswered(shelves)
}
