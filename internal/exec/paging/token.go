package paging

import (
	"context"
	"encoding/base64"
	"errors"
	"hash/crc32"

	"github.com/shardmysql/shardmysql/internal/conn/commit"
	"github.com/shardmysql/shardmysql/internal/exec/scan"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/seal"
)

// A token of version 2 is a record whose one field is a sealed box. In the box
// is the record of version 1, which is also accepted bare.
const sealedVersion = 2

// token is a place in a walk. It holds a key and no position, so that writes
// cannot shift it.
type token struct {
	// query is the start of the query's identity.
	query    string
	backward bool
	from     scan.Cut
}

func (t token) record() []byte {
	w := newRecord()
	w.text(t.query)
	w.flag(t.backward)
	w.cut(t.from)
	return w.seal()
}

func decodeToken(record []byte) (token, error) {
	r := openRecord(record)
	t := token{query: r.text(), backward: r.flag(), from: r.cut()}
	if err := r.end(); err != nil {
		return token{}, &fault.CursorError{Reason: err.Error()}
	}
	return t, nil
}

func (p *Pager) sealToken(ctx context.Context, sc *scan.Scan, t token) (string, error) {
	key, err := p.keys.Sealing(ctx, sc.Call.Session.Cluster())
	if err != nil {
		return "", err
	}
	box, err := key.Seal(t.record())
	if err != nil {
		return "", err
	}
	return base64.RawURLEncoding.EncodeToString(append(recordWriter{sealedVersion}, box...).seal()), nil
}

func (p *Pager) openToken(ctx context.Context, sc *scan.Scan, text string) (token, error) {
	record, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil {
		return token{}, &fault.CursorError{Reason: errDamaged.Error()}
	}
	if !intact(record) || record[0] != sealedVersion {
		return decodeToken(record)
	}
	switch record, err = p.keys.Open(ctx, sc.Call.Session.Cluster(), record[1:len(record)-crc32.Size]); {
	case errors.Is(err, seal.ErrAltered):
		return token{}, &fault.CursorError{Reason: errDamaged.Error()}
	case errors.Is(err, seal.ErrUnknownKey):
		return token{}, &fault.CursorError{Reason: "was sealed with a key that this process does not have: accounts share tokens once " +
			commit.TableName + " holds a key, and each may SELECT from it"}
	case err != nil:
		return token{}, err
	}
	return decodeToken(record)
}
