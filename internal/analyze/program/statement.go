package program

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/internal/conn/session"
	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/errno"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// Statement is what a caller's statement can set off. It is immutable.
type Statement struct {
	body *body
	// whole is set, to a phrase, if the first source runs or stores it as a
	// program. Else the driver takes care of the sharded and broadcast tables that it names.
	whole string
	// deferred says that it only stores a definition, which is judged again when it is used.
	deferred bool
	// routed says that it names a sharded or broadcast table, and so may not need the first source.
	routed bool
	// key is equal for statements that have the same verdict.
	key string
}

// Scan returns what a statement can set off, or nil if that is nothing.
func Scan(text *sqltext.Statement) *Statement {
	s := &Statement{routed: len(text.Refs) > 0}
	if len(text.Executable) > 0 {
		text = sqltext.ScanInMode(text.SQL, "")
	}
	ddl, kind := text.Is(0, "CREATE", "ALTER"), 0
	if ddl {
		kind = text.DefinedKind(text.All())
	}
	switch {
	case ddl && text.Is(kind, "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"):
		last := len(text.Tokens) - 1
		alone := text.Find(text.All(), ";") > last || text.Is(last, "END") || text.Is(last-1, "END") // else statements follow it
		s.whole, s.deferred = "define this "+strings.ToLower(text.Name(kind)), alone && !text.Is(kind, "EVENT")
	case text.Is(0, "BEGIN") && text.Is(1, "NOT"), text.Is(0, "IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR"):
		s.whole = "run this block"
	case ddl && (!text.Is(kind, "TABLE") || text.Is(0, "ALTER")), text.Is(0, "DROP", "RENAME", "TRUNCATE", "GRANT", "REVOKE", "LOCK", "FLUSH", "CHECK", "CHECKSUM"),
		text.Is(0, "SHOW") && !text.Has(text.All(), "WHERE"):
		return nil
	}
	if s.whole != "" {
		s.body, _ = readProgram(text, "")
		s.key = text.SQL
		return s
	}
	scanner := newScanner(text)
	scanner.scan(0)
	s.body = &body{calls: scanner.calls, ignores: scanner.ignores}
	key := []string{fmt.Sprint(s.routed, scanner.ignores)}
	for _, a := range scanner.accesses {
		if a.action != defines {
			s.body.accesses = append(s.body.accesses, access{name: a.name, change: a.change})
			key = append(key, string(a.action), a.database, a.object, strings.Join(a.columns, "`"))
		}
	}
	for _, c := range scanner.calls {
		key = append(key, string(c.kind), c.database, c.object)
	}
	if len(key) == 1 {
		return nil
	}
	s.key = strings.Join(key, "\x00")
	return s
}

// Effects is what the programs that a statement sets off ask of its connection.
type Effects struct {
	// Writes says that they may change rows, WritesSharded those of a sharded
	// or broadcast table, and Defines a definition.
	Writes, WritesSharded, Defines bool
	// Clock says that a view among them reads the time.
	Clock bool
	// Pins says that they leave state on the first source's connection, and
	// Settings names the system variables among it.
	Pins     bool
	Settings []string
	// These are refusals that hold only on a condition. LastID holds unless the
	// server's connection has the caller's LAST_INSERT_ID(), Variable if sources may
	// disagree about user variables, NewID if the driver generates an id, and
	// Diverted if it skips a new row or sends it to a shard that is not its own.
	LastID, Variable, NewID, Diverted error
}

// verdict is the outcome of a walk that refused nothing.
type verdict struct {
	Effects
	// at is when the oldest definition that it rests on was read.
	at time.Time
	// leftOut are the sources that did not answer.
	leftOut []int
	// plain are the names that had no definition, perhaps since nothing had them.
	plain []key
}

// Permit lets a statement run. The zero value is that of one that sets nothing off.
type Permit struct {
	verdict   *verdict
	catalog   *Catalog
	session   *session.Session
	statement *Statement
}

// Check returns a refusal, unless all that a statement sets off is right. It
// rests on definitions that are at most about a second old, and it leaves out a
// source that does not answer until Permit.Send is asked about it.
func (c *Catalog) Check(ctx context.Context, session *session.Session, s *Statement) (Permit, error) {
	if s == nil || len(c.layout.Tables()) == 0 {
		return Permit{}, nil
	}
	v, ok := c.memory.Load().verdicts.Get(s.key)
	if !ok || time.Since(v.at) > recheckAge {
		needed := 0
		if s.routed {
			needed = noSource
		}
		w := c.newWalk(ctx, session, needed)
		if err := w.statement(s); err != nil {
			return Permit{}, err
		}
		if v = new(w.verdict); v.leftOut == nil {
			w.memory.verdicts.Put(s.key, v, entryBytes+len(s.key))
		}
	}
	return Permit{v, c, session, s}, nil
}

func (w *walk) statement(s *Statement) error {
	at := place{database: w.database(0)}
	if w.lenient = s.deferred; s.whole != "" {
		w.path = []string{s.whole}
		if s.deferred {
			defer func() { w.Effects = Effects{} }()
		}
		return w.run(s.body, at, change{action: reads})
	}
	w.needsParents = w.needsParents || s.body.ignores
	for _, a := range s.body.accesses {
		a.name = a.in(at.database)
		var err error
		if t := w.layout.Table(a.object); t != nil && s.routed && strings.EqualFold(a.database, at.database) {
			err = w.use(t, a.change)
		} else {
			err = w.unsharded(a, at, true)
		}
		if err != nil {
			return err
		}
	}
	for _, c := range s.body.calls {
		if _, err := w.call(c, at, true); err != nil {
			return err
		}
	}
	return nil
}

// Effects returns what the statement's programs ask of its connection.
func (p Permit) Effects() Effects {
	if p.verdict == nil {
		return Effects{}
	}
	return p.verdict.Effects
}

// Explain takes the error of the statement, and adds a refusal if one server might not have given it.
func (p Permit) Explain(ctx context.Context, err error) error {
	if p.verdict == nil || err == nil {
		return err
	}
	switch s := p.statement; {
	case isAbsent(err), errno.Is(err, errno.FuncInexistentNameCollision):
		// What was missing may be created before the next try.
		m := p.catalog.memory.Load()
		for _, k := range p.verdict.plain {
			m.entries.Put(k, &entry{}, entryBytes)
		}
		m.verdicts.Put(s.key, &verdict{}, entryBytes+len(s.key))
	case errno.Is(err, errno.NoReferencedRow) && s.whole == "" && !slices.ContainsFunc(s.body.calls, call.isProcedure): // else rows may have changed
		w := p.catalog.newWalk(ctx, p.session, noSource)
		w.needsParents = true
		if refusal := w.statement(s); fault.IsRefusal(refusal) {
			return fmt.Errorf("%w (%w)", refusal, err)
		}
	}
	return err
}

// Send returns a refusal unless a source may run SQL for the statement. Only
// now is it known where a stored function runs, and which sources are needed.
// It is safe for concurrent use.
func (p Permit) Send(ctx context.Context, source int, sql string) error {
	if p.verdict == nil {
		return nil
	}
	if slices.Contains(p.verdict.leftOut, source) {
		if err := p.catalog.newWalk(ctx, p.session, source).statement(p.statement); err != nil {
			return err
		}
	}
	if len(p.statement.body.calls) == 0 || source == 0 {
		return nil
	}
	sent := newScanner(sqltext.Scan(sql, sqltext.Names{}))
	sent.scan(0)
	w := p.catalog.newWalk(ctx, p.session, source)
	for _, c := range sent.calls {
		if !slices.ContainsFunc(p.statement.body.calls, func(own call) bool { return strings.EqualFold(own.object, c.object) }) {
			continue
		}
		if _, err := w.call(c, place{source: source, database: w.database(source), scattered: true}, true); err != nil {
			return err
		}
	}
	if w.Variable != nil && p.session.Pinned() {
		return w.Variable
	}
	return w.LastID
}
