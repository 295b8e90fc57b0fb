// Package redismarks keeps the driver's marks in Redis, so that processes
// share them and only one has to count.
//
//	config, err := shardmysql.ParseDSN("file:shards.yaml")
//	config.MarkStore = redismarks.New(redis.NewClient(&redis.Options{Addr: "cache:6379"}))
//	connector, err := shardmysql.NewConnector(config)
//	db := sql.OpenDB(connector)
//
// Redis being down, slow, flushed or full of garbage costs speed, and nothing
// else. The keys start with "shardmysql:" and expire by themselves. The values
// hold the sort keys of some rows.
package redismarks

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/shardmysql/shardmysql"
)

// New returns a store on client, which the caller closes after the sql.DB.
func New(client redis.UniversalClient) shardmysql.MarkStore { return store{client} }

type store struct{ client redis.UniversalClient }

func (s store) Load(ctx context.Context, key string) ([]byte, error) { return get(ctx, s.client, key) }

// get takes a key of another type for an absent one, which Update can replace.
func get(ctx context.Context, from redis.Cmdable, key string) ([]byte, error) {
	value, err := from.Get(ctx, key).Bytes()
	if errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE") {
		return nil, nil
	}
	return value, err
}

// attempts bounds the tries of an update that other writers keep getting ahead of.
const attempts = 3

func (s store) Update(ctx context.Context, key string, life time.Duration, change func(old []byte) []byte) (err error) {
	for range attempts {
		err = s.client.Watch(ctx, func(tx *redis.Tx) error {
			old, err := get(ctx, tx, key)
			if err != nil {
				return err
			}
			value := change(old)
			if value == nil {
				return nil
			}
			_, err = tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
				return pipe.Set(ctx, key, value, max(life, time.Millisecond)).Err()
			})
			return err
		}, key)
		if !errors.Is(err, redis.TxFailedErr) {
			break
		}
	}
	return err
}
