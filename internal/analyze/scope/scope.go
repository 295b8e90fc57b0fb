// Package scope finds out where the tables of a statement meet: whether each
// shard can evaluate it over its own rows, and which shards it needs.
//
// The invariant is locality. A block is local when every row that its FROM and
// WHERE produce is made from rows of one shard and from copies, and when the
// shards together produce each such row exactly once. Whatever is not known to
// keep that true makes the block not local.
package scope

import (
	"context"
	"slices"

	"vitess.io/vitess/go/vt/sqlparser"

	"github.com/shardmysql/shardmysql/internal/analyze/route"
	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/exec"
	"github.com/shardmysql/shardmysql/internal/meta/layout"
	"github.com/shardmysql/shardmysql/internal/meta/schema"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Scope is the analysis of one SELECT, UPDATE or DELETE under the definitions
// that its tables had. Goroutines may share it.
type Scope struct {
	// Top is the outermost block. It is nil for a UNION.
	Top *Block
	// Branches are the blocks of a UNION. BranchesDistribute says that they are
	// placed alike, and that the rows of each are those that the shards give.
	Branches           []*Block
	BranchesDistribute bool
	// Blocks holds all blocks, outer ones first, and a WITH query's for each use.
	Blocks []*Block
	// Tables are the listed tables that the statement names, each once.
	Tables []*Table
	// Unlisted names a table of the first source in the statement, if any.
	Unlisted string
	// NotLocal is nil if Top is local, with all its subqueries. Otherwise it is
	// a refusal that says why not. Top's own grouping, order and limit are not
	// judged.
	NotLocal error
	// Final says that running parts of the statement first does not lift NotLocal.
	Final bool
	// Settings are those that the analysis holds under.
	Settings *session.Settings

	// uses holds each reference to a sharded table.
	uses []*Item
	// incomplete says that the analysis stopped early, so uses may lack some.
	incomplete bool
}

// Table is a listed table with its definition.
type Table struct {
	*layout.Table
	Def *schema.Table
	// Router is nil for a broadcast table.
	Router *route.Router
}

// Analyze analyses a statement that has Refs. It refuses what no route makes right.
func Analyze(ctx context.Context, call *exec.Call, s *sqltext.Statement) (*Scope, error) {
	a, err := newAnalyzer(ctx, call, s)
	if err != nil {
		return nil, err
	}
	switch node := s.AST.(type) {
	case *sqlparser.Select:
		a.scope.Top = a.selectBlock(node, nil, nil)
	case *sqlparser.Update:
		a.scope.Top = a.block(&Block{with: withQueries(node.With, nil)}, node.TableExprs, node.Where)
		a.subqueries(a.scope.Top, node.Exprs, node.OrderBy)
	case *sqlparser.Delete:
		a.scope.Top = a.block(&Block{with: withQueries(node.With, nil)}, node.TableExprs, node.Where)
		a.subqueries(a.scope.Top, node.OrderBy)
	case sqlparser.TableStatement:
		blocks := a.query(node, nil, nil)
		a.scope.Branches = blocks
		a.scope.BranchesDistribute = a.scope.NotLocal == nil && a.branchesDistribute(blocks)
		for _, b := range blocks {
			b.Use.Kind, b.apart = AsTable, b.Lead() != nil
		}
		a.notLocal("run this UNION across shards", "run its branches one by one, and unite their rows in the program")
	default:
		a.giveUp("run this kind of statement on "+s.Refs[0].Table, "write it as a SELECT, an UPDATE or a DELETE")
	}
	a.finish()
	if err := a.checkSearches(); err != nil {
		return nil, err
	}
	return a.scope, nil
}

func newAnalyzer(ctx context.Context, call *exec.Call, s *sqltext.Statement) (*analyzer, error) {
	settings, _, err := call.Settings(ctx)
	if err != nil {
		return nil, err
	}
	a := &analyzer{text: s, scope: &Scope{Settings: settings}, dropsClauses: s.DropsClauses(), read: map[sqlparser.SQLNode]bool{}}
	for _, ref := range s.Refs {
		if a.scope.table(ref.Table) != nil {
			continue
		}
		t, err := Load(ctx, call, call.Layout.Table(ref.Table))
		if err != nil {
			return nil, err
		}
		a.scope.Tables = append(a.scope.Tables, t)
	}
	return a, nil
}

// Load returns a table with its present definition.
func Load(ctx context.Context, call *exec.Call, table *layout.Table) (*Table, error) {
	def, err := call.Catalog.Table(ctx, call.Session, table)
	if err != nil {
		return nil, err
	}
	t := &Table{Table: table, Def: def}
	if !table.Sharded() {
		return t, nil
	}
	s, _, err := call.Settings(ctx)
	if err != nil {
		return nil, err
	}
	router, err := route.New(table, def, call.Layout.Sources[table.Shards[0].Source].Config)
	if err != nil {
		return nil, err
	}
	t.Router = router.For(route.Session{
		MariaDB: s.MariaDB, SQLMode: s.SQLMode, SystemTimeZone: s.SystemTimeZone,
		ClientCharset: s.ClientCharset, ConnectionCharset: s.ConnectionCharset,
	})
	return t, nil
}

// Current reports whether the definitions and settings are still those that
// the analysis used. It reads from no server while the catalog is warm.
func (s *Scope) Current(ctx context.Context, call *exec.Call) (bool, error) {
	if settings, _, err := call.Settings(ctx); err != nil || settings.Key != s.Settings.Key {
		return false, err
	}
	for _, t := range s.Tables {
		def, err := call.Catalog.Table(ctx, call.Session, t.Table)
		if err != nil || def != t.Def {
			return false, err
		}
	}
	return true, nil
}

func (s *Scope) table(name string) *Table {
	if i := slices.IndexFunc(s.Tables, func(t *Table) bool { return t.Name == name }); i >= 0 {
		return s.Tables[i]
	}
	return nil
}

// Generation returns a number that rises whenever this connector writes to a
// table of the statement.
func (s *Scope) Generation(call *exec.Call) uint64 {
	var sum uint64
	for _, t := range s.Tables {
		if t.Def.Cascaded || t.Def.View || s.Unlisted != "" {
			return call.Ledger.AnyGeneration()
		}
		sum += call.Ledger.Generation(t.Table)
	}
	return sum
}

// Idle reports whether this connector has written nothing for the length of
// staleness that could have changed the statement's rows.
func (s *Scope) Idle(call *exec.Call) bool {
	return s.Unlisted == "" && !slices.ContainsFunc(s.Tables, func(t *Table) bool {
		return t.Def.Cascaded || t.Def.View || !call.Ledger.Idle(t.Table, call.Options.Staleness)
	})
}
