package ddl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// checkKeys allows a shard key a new definition only if every value stays as it
// is, and equal to the same others: the rule has placed the rows by them.
func (a *alter) checkKeys(ctx context.Context, j *job, def *schema.Table, face site) error {
	t := a.subject.table
	for _, key := range t.Keys {
		old := def.Column(key)
		if old == nil {
			continue
		}
		refusal := fault.Refuse(fmt.Sprintf("narrow or convert the shard key %s.%s, which is %s", t.Name, key, strings.TrimSpace(old.FullType+" "+old.Collation)),
			"keep its kind of type and its collation, and only widen it")
		if a.converts && old.Collation != "" {
			return refusal
		}
		for _, c := range a.changed {
			if !strings.EqualFold(c.name, key) {
				continue
			}
			next := a.typeOf(c)
			if old.Collation != "" {
				var err error
				if next.Collation, err = a.collationOf(ctx, j, c, def, face); err != nil {
					return err
				}
			}
			if a.Has(c.Span, "AS") || !widens(old, &next) {
				return refusal
			}
			changed := *def
			changed.Columns = append([]schema.Column{next}, def.Columns...)
			if _, err := route.New(t, &changed, j.Layout.Sources[0].Config); err != nil {
				return err
			}
		}
	}
	return nil
}

var typeSynonyms = map[string]string{
	"integer": "int", "int1": "tinyint", "int2": "smallint", "int3": "mediumint", "int4": "int", "int8": "bigint", "serial": "bigint",
	"bool": "tinyint", "boolean": "tinyint", "dec": "decimal", "numeric": "decimal", "fixed": "decimal",
}

// typeOf reads the type that a column's definition starts with.
func (a *alter) typeOf(c column) schema.Column {
	name := strings.ToLower(a.Name(c.From))
	next := schema.Column{Name: c.name, Type: cmp.Or(typeSynonyms[name], name), Unsigned: a.Has(c.Span, "UNSIGNED", "ZEROFILL") || name == "serial"}
	sizes := make([]int, 2)
	if a.Is(c.From+1, "(") {
		for i, size := range a.Split(a.Inside(c.From+1), ",") {
			sizes[min(i, 1)], _ = strconv.Atoi(a.Text(size)) // the server rejects what is no number
		}
	}
	switch next.Type {
	case "decimal":
		next.Precision, next.Scale = cmp.Or(sizes[0], 10), sizes[1]
	case "datetime", "timestamp":
		next.Scale = sizes[0]
	default:
		next.Length = int64(cmp.Or(sizes[0], 1))
	}
	return next
}

// collationOf returns the collation that a text column will get, or "" if the
// statement is too intricate to tell.
func (a *alter) collationOf(ctx context.Context, j *job, c column, def *schema.Table, face site) (string, error) {
	word := func(at int) string {
		return strings.ToLower(strings.Trim(a.Text(sqltext.Span{From: at, To: min(at+1, c.To)}), "`'\""))
	}
	if at := a.Find(c.Span, "COLLATE"); at < c.To {
		return word(at + 1), nil
	}
	if a.recollates || a.Has(c.Span, "BINARY", "ASCII", "UNICODE", "BYTE") {
		return "", nil
	}
	at := a.Find(c.Span, "CHARSET", "SET")
	if at == c.To {
		return def.Collation, nil
	}
	rows, err := j.queryText(ctx, face.Source, "SELECT DEFAULT_COLLATE_NAME FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = "+schema.Literal(word(at+1)))
	if len(rows) != 1 {
		return "", err
	}
	return rows[0][0], err
}

// widens reports whether next holds every value of old unchanged.
func widens(old, next *schema.Column) bool {
	if was, will := old.ValueType().Bits(), next.ValueType().Bits(); was > 0 && will > 0 {
		return old.Unsigned == next.Unsigned && will >= was || old.Unsigned && will > was
	}
	if old.Type != next.Type || old.Collation != next.Collation {
		return false
	}
	switch old.Type {
	case "decimal":
		return next.Scale == old.Scale && next.Precision >= old.Precision && (old.Unsigned || !next.Unsigned)
	case "datetime", "timestamp":
		return next.Scale >= old.Scale
	case "char", "varchar", "varbinary":
		return next.Length >= old.Length
	case "binary":
		return next.Length == old.Length // a longer one pads the values
	}
	return true
}

// checkCreated refuses a definition that the table's rule cannot serve.
func checkCreated(l *layout.Layout, t *layout.Table, def *schema.Table) error {
	if !t.Sharded() {
		return nil
	}
	router, err := route.New(t, def, l.Sources[0].Config)
	for _, index := range def.Indexes {
		if err == nil && index.Name != "PRIMARY" && router.Global(index, def.Primary) {
			err = checkGlobal(t, def, index.WholeColumns())
		}
	}
	return err
}

// checkGlobal refuses a global unique index whose values a write cannot look up
// on the other shards.
func checkGlobal(t *layout.Table, def *schema.Table, columns []string) error {
	if slices.ContainsFunc(columns, func(name string) bool { return name == "" || def.Column(name) != nil && def.Column(name).Generated }) {
		return fault.Refuse(fmt.Sprintf("enforce a unique index of %s on a prefix, an expression or a generated column across shards", t.Name),
			fmt.Sprintf("add the whole shard key (%s) to it, or index whole columns", strings.Join(t.Keys, ", ")))
	}
	return nil
}

// uniqueHazards returns one for each global unique index that the statement adds.
func (a *alter) uniqueHazards(l *layout.Layout, def *schema.Table) (hazards []hazard, err error) {
	t, primary := a.subject.table, def.Primary
	if !t.Sharded() || len(a.uniques) == 0 {
		return nil, nil
	}
	if a.primary != nil {
		primary = a.primary
	}
	router, err := route.New(t, def, l.Sources[0].Config)
	for _, columns := range a.uniques {
		index := schema.Index{Unique: true}
		for _, column := range columns {
			index.Parts = append(index.Parts, schema.IndexPart{Column: column})
		}
		if err == nil && router.Global(index, primary) {
			err = checkGlobal(t, def, columns)
			hazards = append(hazards, hazard{"TRUE", fault.Refuse(
				fmt.Sprintf("check the rows for a new unique index on %s (%s) across shards", t.Name, strings.Join(columns, ", ")),
				"add the shard key ("+strings.Join(t.Keys, ", ")+") to it, or create it while the table is empty")})
		}
	}
	return hazards, err
}
