package main

import (
	"database/sql"
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	orderColumns = "id, user_id, created_at, deleted_at, amount, status, note"
	selectOrders = "SELECT " + orderColumns + " FROM orders"
)

// answer stands for a result: equal answers mean the same rows in the same order.
type answer struct {
	rows int64
	hash uint64
}

// then appends another answer.
func (a answer) then(next answer) answer {
	return answer{rows: a.rows + next.rows, hash: a.hash*31 + next.hash}
}

// scanOrders reads a result of [selectOrders] as cheaply as a program could,
// since whatever it spends on all contenders alike pulls their ratios towards 1.
func scanOrders(rows *sql.Rows, err error) (answer, error) {
	if err != nil {
		return answer{}, err
	}
	defer rows.Close()
	var (
		id, user             int64
		created              time.Time
		deleted              sql.NullTime
		amount, status, note sql.RawBytes

		targets = []any{&id, &user, &created, &deleted, &amount, &status, &note}
		a       answer
		buffer  = make([]byte, 0, 256)
	)
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return answer{}, err
		}
		buffer = buffer[:0]
		for _, number := range [...]int64{id, user, created.Unix(), deleted.Time.Unix()} {
			buffer = binary.LittleEndian.AppendUint64(buffer, uint64(number))
		}
		for _, text := range [...]sql.RawBytes{amount, status, note} {
			buffer = append(append(buffer, text...), 0)
		}
		a = a.then(answer{rows: 1, hash: xxhash.Sum64(buffer)})
	}
	return a, rows.Err()
}
