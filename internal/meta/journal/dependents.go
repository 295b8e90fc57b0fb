package journal

import (
	"context"
	"strings"

	"github.com/shardmysql/shardmysql/internal/conn/backend"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
)

// An account that cannot list a table's triggers or children learns of them by the
// probes of package prelock, to which a journal's triggers look like any others. So
// the source's function lists them for it. Its definer sees all the triggers of a table
// or none, and InnoDB shows it the foreign keys of every database.

// View is the name of the view, on each source, that gives the function's answers.
const View = stateName

// Triggers is what fires on a shard.
type Triggers struct {
	// Journal is the name of a journal that has a trigger there, or empty.
	Journal string
	// Others holds the events of all other triggers: INSERT, UPDATE or DELETE.
	Others []string
}

// OnlyJournal reports whether there are triggers, and all are a journal's.
func (t Triggers) OnlyJournal() bool { return t.Journal != "" && len(t.Others) == 0 }

// Seen reports whether there are triggers. If not, some may be hidden.
func (t Triggers) Seen() bool { return t.Journal != "" || len(t.Others) > 0 }

// triggersQuery selects a journal's name, a colon, and the other triggers' events.
func triggersQuery(shard string) string {
	const own = schema.JournalTrigger
	others := func(event string) string {
		return "MAX(IF(NOT " + own + " AND LOCATE('" + event + "', EVENT_MANIPULATION), '" + event + "', NULL))"
	}
	return "SELECT CAST(CONCAT_WS(' ', MIN(IF(" + own + ", LEFT(TRIGGER_NAME, CHAR_LENGTH(TRIGGER_NAME) - 2), NULL)), ':', " +
		others("INSERT") + ", " + others("UPDATE") + ", " + others("DELETE") +
		") AS BINARY) FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = DATABASE() AND EVENT_OBJECT_TABLE = " + shard + " LIMIT 1"
}

// ReadTriggers returns all the triggers of a shard, or none if neither the account
// nor the view shows them. On MySQL the connection must not be in a transaction.
func ReadTriggers(ctx context.Context, conn *backend.Conn, shard string) (Triggers, error) {
	parse := func(answer string) Triggers {
		name, others, _ := strings.Cut(answer, ":")
		return Triggers{strings.TrimSpace(name), strings.Fields(others)}
	}
	rows, err := conn.QueryText(ctx, triggersQuery(schema.Literal(shard)))
	if err != nil {
		return Triggers{}, err
	} else if listed := parse(rows[0][0]); listed.Seen() || conn.MariaDB() { // which lists them to all who may write
		return listed, nil
	}
	answer, err := askView(ctx, conn, "triggers", shard)
	return parse(answer), err
}

// Children says how the foreign keys that refer to a shard act. Each value implies more than the one before.
type Children int

// The children are Unknown if the account may not read the view, or there is none.
const (
	Unknown Children = iota
	Childless
	Restricting
	FollowUpdates
	FollowDeletes
)

// childrenQuery selects Children as a digit, given the condition that REF_NAME is the shard's.
func childrenQuery(mariaDB bool, refers string) string {
	keys := "INNODB_FOREIGN"
	if mariaDB {
		keys = "INNODB_SYS_FOREIGN"
	}
	// TYPE has two bits for CASCADE and SET NULL on DELETE, then two for the same on UPDATE.
	return "SELECT IFNULL(MAX(CASE WHEN TYPE & 3 THEN 4 WHEN TYPE & 12 THEN 3 ELSE 2 END), 1) FROM information_schema." + keys + " WHERE " + refers
}

// ReadChildren asks the view about a shard's children, in any database. The
// connection must not be in a transaction.
func ReadChildren(ctx context.Context, conn *backend.Conn, shard string) (Children, error) {
	answer, err := askView(ctx, conn, "children", shard)
	if len(answer) != 1 {
		return Unknown, err
	}
	return Children(answer[0] - '0'), nil
}

// askView returns a column of the view's row for a shard, or "" if the server turns the question down.
func askView(ctx context.Context, conn *backend.Conn, column, shard string) (string, error) {
	rows, err := conn.QueryText(ctx, "SELECT CAST("+column+" AS BINARY) FROM "+View+" WHERE shard = "+schema.Literal(shard)+" LIMIT 1")
	if err == nil && len(rows) > 0 {
		return rows[0][0], nil
	} else if errno.Of(err) != 0 && conn.Failure() == nil {
		return "", nil
	}
	return "", err
}
