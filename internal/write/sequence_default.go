package write

import (
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/layout"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// sequenceDefault returns a default that uses MariaDB's sequences, as SQL for
// the first source. A shard's definition names a sequence in its own database.
func (b *batch) sequenceDefault(column *schema.Column) (string, error) {
	s := sqltext.Scan(*column.Default, sqltext.Names{})
	var sql, rest strings.Builder
	at, known := 0, true
	for _, use := range s.Sequences(s.All()) {
		name := use.Sequence
		if name.To-name.From > 1 && slices.ContainsFunc(b.call.Layout.Sources, func(source layout.Source) bool { return source.Config.DBName == s.Name(name.From) }) {
			name.From += 2
		}
		if known = use.Function == "NEXTVAL"; !known {
			break
		}
		before := s.SQL[at:s.Tokens[use.From].Start]
		sql.WriteString(before + "NEXTVAL(" + s.Text(name) + ")")
		rest.WriteString(before + "0")
		at = s.Tokens[use.To-1].End
	}
	others := sqltext.Scan(rest.String()+s.SQL[at:], sqltext.Names{})
	if node, err := others.ParseExpr(others.All()); !known || err != nil || readsRow(node) || !isASCII(others.SQL) {
		return "", fault.Refuse("compute the default of "+b.table.Name+"."+column.Name+" from the first source's sequence", "give the column a value")
	}
	return sql.String() + s.SQL[at:], nil
}

// inRowOrder sorts cells as a server computes them, since two columns can share a sequence.
func (b *batch) inRowOrder(cells []pending) []pending {
	if len(cells) == 0 || cells[0].column == cells[len(cells)-1].column {
		return cells
	}
	position := make(map[*row]int, len(b.rows))
	for i := range b.rows {
		position[&b.rows[i]] = i
	}
	slices.SortStableFunc(cells, func(a, b pending) int { return position[a.row] - position[b.row] })
	return cells
}
