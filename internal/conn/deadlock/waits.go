package deadlock

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// A server fills INNODB_TRX from a cache, which it renews only when nobody has
// read it for 100 ms. Processes that read it as they liked would keep it out of
// date for each other. So all read it at the same beats of the server's clock,
// and each proves that its reading is new by finding its own query in it.
//
// performance_schema names a lock's thread too, but it is the thread that made
// the lock: for a row that was inserted, the first that waited for it.
const (
	beat = 200 * time.Millisecond
	// maxMisses is after how many readings that were out of date a server counts as unreadable.
	maxMisses = 3

	readWaits = `SELECT /* %[1]s */ _binary'beat', CAST(SLEEP((%[2]d - MICROSECOND(SYSDATE(6)) %% %[2]d) / 1e6) AS BINARY), NULL, NULL, NULL
UNION ALL SELECT IF(LOCATE('%[1]s', trx_query), _binary'own', _binary'transaction'), CAST(trx_mysql_thread_id AS BINARY), CAST(trx_id AS BINARY),
  CAST(IF(trx_requested_lock_id IS NULL, NULL, %[3]s) AS BINARY), CAST(trx_lock_structs AS BINARY) FROM information_schema.INNODB_TRX
UNION ALL SELECT _binary'wait', NULL, CAST(%[4]s AS BINARY), CAST(%[5]s AS BINARY), NULL FROM %[6]s LIMIT 18446744073709551615`
)

// reading is what a server shows of its waits.
type reading struct {
	// blockers has, for each connection that waits for a row, those that it waits
	// for. It is nil if the server did not show them.
	blockers map[uint64][]blocker
	// blind says that it will not show them.
	blind bool
	// causes has the stalled statements that were asked about, unless nothing is known.
	causes map[uint64]cause
}

type blocker struct {
	id uint64
	// doubtful says that it may be another. MariaDB gives the id 0 to all
	// transactions that have taken shared locks only.
	doubtful bool
}

// cause is why a stalled statement has not ended.
type cause int

const (
	working     cause = iota
	seenRow           // it is among a reading's blockers
	unseenRow         // it may wait for a row, but not for whose
	unseenTable       // it waits for a metadata lock
)

// read returns the server's waits, and the causes of those of some connections.
func (s *station) read(ctx context.Context, stalled []uint64) (r reading, err error) {
	if !s.denied {
		r.blockers, err = s.readBlockers(ctx)
		if s.denied = errno.TableDenied(err) || errno.Is(err, errno.SpecificAccessDenied, errno.NoSuchTable, errno.UnknownTable, errno.BadDB); s.denied {
			err = nil
		}
		if s.misses++; r.blockers != nil {
			s.misses = 0
		}
	}
	r.blind = s.denied || s.misses >= maxMisses
	if err != nil || r.blockers == nil && !r.blind {
		return r, err
	}

	r.causes = map[uint64]cause{}
	var unexplained []string
	for _, id := range stalled {
		switch blockers, waits := r.blockers[id]; {
		case len(blockers) > 0:
			r.causes[id] = seenRow
		case waits: // performance_schema is off
			r.causes[id] = unseenRow
		default:
			r.causes[id] = working
			unexplained = append(unexplained, strconv.FormatUint(id, 10))
		}
	}
	if len(unexplained) > 0 {
		err = s.explain(ctx, &r, unexplained)
	}
	return r, err
}

// readBlockers returns nil if the server's cache was out of date.
func (s *station) readBlockers(ctx context.Context) (map[uint64][]blocker, error) {
	request, blocking, requesting, waits := "trx_id", "BLOCKING_ENGINE_TRANSACTION_ID", "REQUESTING_ENGINE_TRANSACTION_ID", "performance_schema.data_lock_waits"
	if s.conn.MariaDB() {
		request, blocking, requesting, waits = "trx_requested_lock_id", "blocking_trx_id", "requested_lock_id", "information_schema.INNODB_LOCK_WAITS"
	}
	// Only a connection in a transaction is listed.
	if err := s.conn.Do(ctx, "START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT"); err != nil {
		return nil, err
	}
	rows, err := s.conn.QueryText(ctx, fmt.Sprintf(readWaits, rand.Text(), beat.Microseconds(), request, blocking, requesting, waits))
	if err := s.conn.Do(ctx, "COMMIT"); err != nil {
		return nil, err
	}
	return blockersOf(rows), err
}

func blockersOf(rows [][]string) map[uint64][]blocker {
	fresh := false
	blockers := map[uint64][]blocker{}
	holders, requesters := map[string][]uint64{}, map[string][]uint64{}
	for _, row := range rows {
		id, _ := strconv.ParseUint(row[1], 10, 64)
		switch kind, transaction, request, locks := row[0], row[2], row[3], row[4]; kind {
		case "own":
			fresh = true
		case "transaction":
			if locks != "0" {
				holders[transaction] = append(holders[transaction], id)
			}
			if request != "" {
				requesters[request], blockers[id] = append(requesters[request], id), nil
			}
		}
	}
	if !fresh {
		return nil
	}
	for _, row := range rows {
		if kind, transaction, request := row[0], row[2], row[3]; kind == "wait" {
			for _, waiter := range requesters[request] {
				others := slices.DeleteFunc(slices.Clone(holders[transaction]), func(id uint64) bool { return id == waiter })
				for _, id := range others {
					blockers[waiter] = append(blockers[waiter], blocker{id, len(others) > 1})
				}
			}
		}
	}
	return blockers
}

// explain finds the causes that need no grant. An account sees its own connections.
func (s *station) explain(ctx context.Context, r *reading, ids []string) error {
	rowsAwaited := false
	if r.blind {
		rows, err := s.conn.QueryText(ctx, "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'")
		if err != nil {
			return err
		}
		rowsAwaited = len(rows) == 0 || rows[0][1] != "0"
	}
	rows, err := s.conn.QueryText(ctx, "SELECT CAST(ID AS BINARY), CAST(IF(COMMAND = 'Sleep', COMMAND, STATE) AS BINARY) FROM information_schema.PROCESSLIST "+
		"WHERE ID IN ("+strings.Join(ids, ", ")+") LIMIT 18446744073709551615")
	states := map[string]string{}
	for _, row := range rows {
		states[row[0]] = row[1]
	}
	for _, text := range ids {
		id, _ := strconv.ParseUint(text, 10, 64)
		switch states[text] {
		case "Waiting for table metadata lock":
			r.causes[id] = unseenTable
		case "Sleep", "User sleep", "User lock", "Sending to client", "Writing to net":
		default:
			if rowsAwaited {
				r.causes[id] = unseenRow
			}
		}
	}
	return err
}
