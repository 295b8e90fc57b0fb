package journal

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// commentStart is followed by the shard's name, in the comment of a journal's table.
const commentStart = "shardmysql: written by triggers, so remove it only with shardmysql apply. It is the journal of "

func shardInComment(comment string) string {
	if shard, ok := strings.CutPrefix(comment, commentStart); ok {
		return shard
	}
	return ""
}

func (s *Spec) createTable() string {
	var columns strings.Builder
	for _, c := range s.Columns {
		fmt.Fprintf(&columns, "%s %s", sqltext.Quote(c.Name), c.FullType)
		if c.Collation != "" {
			columns.WriteString(" COLLATE " + sqltext.Quote(c.Collation))
		}
		switch {
		case c.Nullable:
			columns.WriteString(" NULL, ")
		case c.Type == "timestamp":
			// With no default it would get ON UPDATE, unless explicit_defaults_for_timestamp is on.
			columns.WriteString(" NOT NULL DEFAULT '2000-01-01', ")
		default:
			columns.WriteString(" NOT NULL, ")
		}
	}
	comment := strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(commentStart + s.Shard)
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%[2]s BIGINT NOT NULL, %[3]s BIGINT UNSIGNED NOT NULL, %s TINYINT NOT NULL, %sPRIMARY KEY (%[2]s, %[3]s)) ENGINE=InnoDB COMMENT '%[6]s'",
		sqltext.Quote(s.Name), Batch, Seq, Sign, columns.String(), comment)
}

// insertFirstRows returns the statement that adds the row that sealers lock, and perhaps a first marker.
func (s *Spec) insertFirstRows(marker bool) string {
	statement := fmt.Sprintf("INSERT IGNORE INTO %s (%s, %s, %s) VALUES (%d, 0, 0)", sqltext.Quote(s.Name), Batch, Seq, Sign, lockBatch)
	if marker {
		statement += fmt.Sprintf(", (%d, 0, 0)", rand.Int64N(1<<randomBits)|1)
	}
	return statement
}

// events are in the order of Spec.Triggers.
var events = [3]string{"INSERT", "UPDATE", "DELETE"}

// createTrigger returns the definition of the trigger for an event. It fires before the user's
// first, if there is one: in a stored function, a handler can keep a row whose later triggers never ran.
func (s *Spec) createTrigger(event int, first string, mariaDB bool) string {
	head := fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH ROW ", sqltext.Quote(s.Triggers()[event]), events[event], sqltext.Quote(s.Shard))
	if first != "" {
		head += "PRECEDES " + sqltext.Quote(first) + " "
	}
	insert := "INSERT INTO " + sqltext.Quote(s.Name) + " VALUES "
	switch events[event] {
	case "INSERT":
		return head + insert + s.image("NEW", +1)
	case "DELETE":
		return head + insert + s.image("OLD", -1)
	}
	both := insert + s.image("OLD", -1) + ", " + s.image("NEW", +1)
	if !mariaDB {
		return head + fmt.Sprintf("IF NOT (%s) THEN %s; END IF", s.isOld("NEW"), both)
	}
	// MariaDB also fires for a row that it did not store: one that IGNORE passed over, or of which only ON UPDATE
	// CURRENT_TIMESTAMP would have changed. Then the old row is still there, and locked. The handler
	// is for a shard that has been renamed, which must stay writable.
	return head + fmt.Sprintf("IF NOT (%s) THEN BEGIN DECLARE shardmysql_kept BOOL DEFAULT FALSE; DECLARE CONTINUE HANDLER FOR %d BEGIN END; "+
		"SET shardmysql_kept = EXISTS (SELECT 1 FROM %s AS stored_row WHERE %s LOCK IN SHARE MODE); IF NOT shardmysql_kept THEN %s; END IF; END; END IF",
		s.isOld("NEW"), errno.NoSuchTable, sqltext.Quote(s.Shard), s.isOld("stored_row"), both)
}

// image returns the journal's row for OLD or NEW.
func (s *Spec) image(row string, sign int) string {
	values := fmt.Sprintf("(%d, UUID_SHORT(), %d", int64(Unsealed), sign)
	for _, c := range s.Columns {
		values += ", " + row + "." + sqltext.Quote(c.Name)
	}
	return values + ")"
}

// isOld returns the condition that a row has the same bytes as OLD in the journal's columns.
func (s *Spec) isOld(row string) string {
	var terms []string
	for _, c := range s.Columns {
		for _, form := range comparedForms(&c) {
			name := sqltext.Quote(c.Name)
			terms = append(terms, fmt.Sprintf(form, row+"."+name)+" <=> "+fmt.Sprintf(form, "OLD."+name))
		}
	}
	return strings.Join(terms, " AND ")
}

// comparedForms returns formats of expressions that are all equal only for the same
// stored value. The first is the column itself, by which an index can find a row.
func comparedForms(c *schema.Column) []string {
	switch c.Type {
	case "char", "varchar", "float", "double": // letter case and trailing spaces; -0
		return []string{"%s", "CAST(%s AS BINARY)"}
	case "enum", "set": // the error value, or no member, against the member ''
		return []string{"%s", "CAST(%s AS UNSIGNED)"}
	case "timestamp": // the hour that occurs twice
		return []string{"%s", "UNIX_TIMESTAMP(%s)"}
	}
	return []string{"%s"}
}
