package journal

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// commentStart is followed by the shard's name, in the comment of a journal's table and procedure.
const commentStart = "shardmysql: written by triggers, so remove it only with shardmysql apply. It is the journal of "

func shardInComment(comment string) string {
	if shard, ok := strings.CutPrefix(comment, commentStart); ok {
		return shard
	}
	return ""
}

func (s *Spec) comment() string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(commentStart+s.Shard) + "'"
}

func typeOf(c *schema.Column) string {
	if c.Collation == "" {
		return c.FullType
	}
	return c.FullType + " CHARACTER SET " + sqltext.Quote(c.Charset) + " COLLATE " + sqltext.Quote(c.Collation)
}

func (s *Spec) createTable() string {
	var columns strings.Builder
	for _, c := range s.Columns {
		columns.WriteString(sqltext.Quote(c.Name) + " " + typeOf(&c))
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
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%[2]s BIGINT NOT NULL, %[3]s BIGINT UNSIGNED NOT NULL, %s TINYINT NOT NULL, %sPRIMARY KEY (%[2]s, %[3]s)) ENGINE=InnoDB COMMENT %[6]s",
		sqltext.Quote(s.Name), Batch, Seq, Sign, columns.String(), s.comment())
}

// insertFirstRows returns the statement that adds the row that sealers lock, and perhaps a first marker.
func (s *Spec) insertFirstRows(marker bool) string {
	statement := fmt.Sprintf("INSERT IGNORE INTO %s (%s, %s, %s) VALUES (%d, 0, 0)", sqltext.Quote(s.Name), Batch, Seq, Sign, lockBatch)
	if marker {
		statement += fmt.Sprintf(", (%d, 0, 0)", rand.Int64N(1<<randomBits)|1)
	}
	return statement
}

// createProcedure returns the definition of the procedure that adds an image on MariaDB.
// Under LOCK TABLES, that server fails a write if several triggers name one table.
func (s *Spec) createProcedure() string {
	var parameters, values strings.Builder
	for i, c := range s.Columns {
		fmt.Fprintf(&parameters, ", c%d %s", i, typeOf(&c))
		fmt.Fprintf(&values, ", c%d", i)
	}
	return fmt.Sprintf("CREATE PROCEDURE %s (sign TINYINT%s) MODIFIES SQL DATA SQL SECURITY INVOKER COMMENT %s INSERT INTO %[1]s VALUES (%[4]d, UUID_SHORT(), sign%s)",
		sqltext.Quote(s.Name), parameters.String(), s.comment(), int64(Unsealed), values.String())
}

// events are in the order of Spec.Triggers.
var events = [3]string{"INSERT", "UPDATE", "DELETE"}

// createTrigger returns the definition of the trigger for an event. It fires before the user's
// first, if there is one: in a stored function, a handler can keep a row whose later triggers never ran.
//
// No trigger sets a variable, which a KILL would leave set. A SET_VAR hint in one crashes MySQL 8.4.
func (s *Spec) createTrigger(event int, first string, mariaDB bool) string {
	head := fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH ROW ", sqltext.Quote(s.Triggers()[event]), events[event], sqltext.Quote(s.Shard))
	if first != "" {
		head += "PRECEDES " + sqltext.Quote(first) + " "
	}
	switch events[event] {
	case "INSERT":
		return head + s.addImages(mariaDB, "NEW")
	case "DELETE":
		return head + s.addImages(mariaDB, "OLD")
	}
	body := s.addImages(mariaDB, "OLD", "NEW")
	if mariaDB {
		// MariaDB also fires for a row that it did not store: one that IGNORE passed over, or of which only ON UPDATE
		// CURRENT_TIMESTAMP would have changed. Then the old row is still there, and locked. The handler
		// is for a shard that has been renamed, which must stay writable.
		body = fmt.Sprintf("BEGIN DECLARE kept BOOL; DECLARE CONTINUE HANDLER FOR %d BEGIN END; "+
			"SET kept = (SELECT MAX(%s) FROM %s AS stored_row WHERE %s LOCK IN SHARE MODE); IF kept IS NOT TRUE THEN %s; END IF; END",
			errno.NoSuchTable, s.isOld("stored_row"), sqltext.Quote(s.Shard), s.hasOldKey("stored_row"), body)
	}
	return head + fmt.Sprintf("IF NOT (%s) THEN %s; END IF", s.isOld("NEW"), body)
}

// addImages returns the statements that add the images of rows, each of them OLD or NEW.
func (s *Spec) addImages(mariaDB bool, rows ...string) string {
	images := make([]string, len(rows))
	for i, row := range rows {
		images[i] = map[string]string{"OLD": "-1", "NEW": "1"}[row]
		for _, c := range s.Columns {
			images[i] += ", " + row + "." + sqltext.Quote(c.Name)
		}
	}
	if mariaDB {
		call := "CALL " + sqltext.Quote(s.Name) + "("
		return call + strings.Join(images, "); "+call) + ")"
	}
	start := fmt.Sprintf("(%d, UUID_SHORT(), ", int64(Unsealed))
	return "INSERT INTO " + sqltext.Quote(s.Name) + " VALUES " + start + strings.Join(images, "), "+start) + ")"
}

// hasOldKey returns the condition by which the primary key finds OLD's row.
func (s *Spec) hasOldKey(row string) string {
	var terms []string
	for _, c := range s.Columns {
		form := "%s"
		if c.Members != nil {
			form = asNumber
		}
		if name := sqltext.Quote(c.Name); sqltext.ContainsName(s.primary, c.Name) {
			terms = append(terms, row+"."+name+" = "+fmt.Sprintf(form, "OLD."+name))
		}
	}
	return strings.Join(terms, " AND ")
}

// asNumber tells the empty member of an ENUM or SET from the error value, and from no member.
const asNumber = "CAST(%s AS UNSIGNED)"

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

// comparedForms returns formats of expressions that are all equal only for the same stored value.
func comparedForms(c *schema.Column) []string {
	switch {
	case c.Integer():
		return []string{"%s"}
	case c.Type == "float" || c.Type == "double": // the text has -0, but not every digit
		return []string{"%s", "CAST(%s AS BINARY)"}
	case c.Members != nil:
		return []string{asNumber}
	case c.Type == "timestamp": // an hour can occur twice, and MariaDB's seconds can be NULL for zero
		return []string{"IFNULL(UNIX_TIMESTAMP(%s), 0)", "ISNULL(%s)"}
	}
	return []string{"CAST(%s AS BINARY)"}
}
