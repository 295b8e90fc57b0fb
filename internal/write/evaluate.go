package write

import (
	"context"
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/backend"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/schema"
	"github.com/shardmysql/shardmysql/internal/sqltext"
)

// evaluationWidth is the most expressions in one SELECT.
const evaluationWidth = 500

// pending is a cell whose value the driver must know, or that no shard can
// compute. One server computes it, and the shards get the value.
type pending struct {
	row    *row
	column *schema.Column
	sql    sqltext.Expr
}

// pendingCells returns the cells that must be computed before the rows are sent.
func (b *batch) pendingCells() ([]pending, error) {
	t := b.table
	subqueries := b.hasSubquery
	var cells []pending
	for n := range t.Def.Columns {
		column := &t.Def.Columns[n]
		decides := t.isKey(column) || column == t.id ||
			slices.ContainsFunc(t.unique, func(u uniqueIndex) bool { return u.loose && u.holdsAll([]string{column.Name}) })
		if !decides && !subqueries && !t.copied() {
			continue
		}
		at := b.position(column)
		defaultSQL, defaultErr := b.pendingDefault(column, decides)
		for i := range b.rows {
			var c cell
			if at >= 0 {
				c = b.rows[i].cells[at]
			}
			switch {
			case c.isDefault():
				if defaultErr != nil {
					return nil, defaultErr
				} else if defaultSQL != "" {
					cells = append(cells, pending{&b.rows[i], column, sqltext.Expr{SQL: defaultSQL}})
				}
			case c.isConstant():
			case decides && !b.routable(c, column), readsTables(c.node), t.copied() && hazardsOf(b.Statement, c.span, c.node).onCopies(t.Name, 0) != nil:
				if readsRow(c.node) {
					return nil, fault.Refuse("compute "+t.Name+"."+column.Name+" from the other columns of a new row", "compute it in the program, and pass it as an argument")
				}
				cells = append(cells, pending{&b.rows[i], column, b.Render(c.span, b.call.Logical())})
			}
		}
	}
	return cells, nil
}

// routable reports whether a cell converts a constant in a way that the router knows.
func (b *batch) routable(c cell, column *schema.Column) bool {
	return column != b.table.id && b.Is(c.span.From, "UNHEX", "UUID_TO_BIN") && b.Next(c.span.From+1) == c.span.To &&
		c.span.To == c.span.From+4 && b.Tokens[c.span.From+2].Kind != sqltext.Word && b.Tokens[c.span.From+2].Kind != sqltext.Variable
}

// pendingDefault returns the SQL of a column's default, if it must be computed first.
func (b *batch) pendingDefault(column *schema.Column, decides bool) (string, error) {
	random := defaultTraits(column).Random
	if !column.DefaultIsExpression || column.Default == nil || !decides && (random == "" || !b.table.copied()) {
		return "", nil
	}
	// The schema's form of quoted text is not the one that a server reads.
	s := sqltext.Scan(*column.Default, sqltext.Names{})
	if node, err := s.ParseExpr(s.All()); err == nil && !readsRow(node) && !strings.ContainsAny(s.SQL, `'"\`) {
		return s.SQL, nil
	}
	return "", fault.Refuse("compute the default of "+b.table.Name+"."+column.Name+" before the row is written", "give the column a value")
}

func evaluation(cells []pending) sqltext.Expr {
	list := make([]sqltext.Expr, len(cells))
	for i, c := range cells {
		list[i] = c.sql.Wrap("", " AS c"+strconv.Itoa(i))
	}
	return sqltext.Join(", ", list...).Wrap("SELECT ", " LIMIT 1")
}

// evaluate replaces the cells by their values.
func (b *batch) evaluate(ctx context.Context, cells []pending) error {
	b.evaluated = true
	for chunk := range slices.Chunk(cells, evaluationWidth) {
		columns, rows, err := queryDigits(ctx, b.call, evaluation(chunk), b.table.settings.DivPrecision)
		if err != nil {
			return err
		}
		for i, c := range chunk {
			if err := checkCarried(columns[i], c.column); err != nil {
				return err
			}
			if err := b.carry(c.row, b.include(c.column), columns[i], rows[0][i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// carry gives a cell a value of a result.
func (b *batch) carry(r *row, at int, from selected, value driver.Value) error {
	value = argument(from.Column, value)
	// A server sends ? for each character that the connection's character set lacks.
	to, sent := b.columns[at], b.table.settings.ResultsCharset
	if text, ok := value.(string); ok && sent != "utf8mb4" && formOf(to) == textForm && charsetOf(to) != sent && strings.Contains(text, "?") {
		return fault.Refuse("carry text to the column "+to.Name+" across shards in the character set "+sent+", which may lack some of its characters",
			"connect with charset=utf8mb4")
	}
	b.set(r, at, value)
	return nil
}

// argument returns a value of a result in the form that an argument takes.
func argument(column backend.Column, value driver.Value) driver.Value {
	switch v := value.(type) {
	case float32:
		return float64(v)
	case time.Time: // as an argument it would lose its trailing zeros, and all that timeTruncate cuts
		if column.Type == "DATE" && !v.IsZero() {
			return v.Format(time.DateOnly)
		} else if !v.IsZero() {
			return v.Format(strings.TrimSuffix(time.DateTime+"."+strings.Repeat("0", int(min(column.Scale, 6))), "."))
		}
	case []byte:
		if column.Type == "BIT" {
			var n uint64
			for _, b := range v {
				n = n<<8 | uint64(b)
			}
			return n
		}
		if !strings.Contains(column.Type, "BINARY") && !strings.Contains(column.Type, "BLOB") && column.Type != "GEOMETRY" {
			return string(v)
		}
	}
	return value
}

// checkCarried refuses a value that a server converts otherwise than its argument.
func checkCarried(from selected, to *schema.Column) error {
	form := formOf(to)
	number := form == numberForm || form == floatForm
	if from.quotient && !number {
		return refuseQuotient()
	}
	switch from.Type {
	case "BOOLEAN":
		return fault.Refuse("carry a TINYINT(1) value to the column "+to.Name+" across shards, since tinyInt1IsBool makes it true or false", "add 0 to it")
	case "ENUM", "SET", "DATE", "DATETIME", "TIMESTAMP", "TIME", "JSON":
		if number || from.Type == "TIME" && to.Type != "time" && form == timeForm {
			break
		}
		return nil
	case "BIT", "FLOAT":
		if number {
			return nil
		}
	case "DECIMAL", "UNSIGNED BIGINT":
		if to.Type != "bit" && to.Type != "enum" && to.Type != "set" {
			return nil
		}
	default:
		return nil
	}
	return fault.Refuse("carry a "+from.Type+" value to the "+strings.ToUpper(to.Type)+" column "+to.Name+" across shards", "CAST it to the column's type")
}
