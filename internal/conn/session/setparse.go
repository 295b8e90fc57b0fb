package session

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/fault"
	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// variable is the target of an assignment.
type variable struct {
	sql string // in the one spelling that backend.Assignment asks for
}

func systemVariable(name string) variable { return variable{systemPrefix + name} }

func (v variable) system() bool { return strings.HasPrefix(v.sql, systemPrefix) }

// setStatement is what a SET assigns. The values are left to the server.
type setStatement struct {
	targets []variable
	// session and next are from SET SESSION TRANSACTION and SET TRANSACTION.
	session, next *characteristics
}

func (s *setStatement) variables(mariaDB bool) []variable {
	if s.session == nil {
		return s.targets
	}
	prefix := "transaction_"
	if mariaDB {
		prefix = "tx_"
	}
	var variables []variable
	if s.session.isolation != "" {
		variables = append(variables, systemVariable(prefix+"isolation"))
	}
	if s.session.access != "" {
		variables = append(variables, systemVariable(prefix+"read_only"))
	}
	return variables
}

// unsupportedVariables have the way out for each variable that cannot be copied
// to several connections.
var unsupportedVariables = map[string]string{
	"auto_increment_increment": "set it in the DSN of the first source",
	"auto_increment_offset":    "set it in the DSN of the first source",
	"completion_type":          "begin each transaction explicitly",
	"gtid_next":                "connect to the server directly",
	"identity":                 "use the result's LastInsertId",
	"insert_id":                "give the id in the INSERT",
	"last_insert_id":           "use the result's LastInsertId",
	"pseudo_thread_id":         "connect to the server directly",
	"rand_seed1":               "use RAND(seed)",
	"rand_seed2":               "use RAND(seed)",
	"sql_auto_is_null":         "use the result's LastInsertId",
	"timestamp":                "pass the time as an argument",
}

func refuseForm() error {
	return fault.Refuse("run this form of SET",
		"set session variables, user variables, NAMES or TRANSACTION, one statement at a time, or connect to each server directly")
}

func refuseGlobal() error {
	return fault.Refuse("set a global variable", "connect to each server directly")
}

// parseSet reads tokens, since the SQL parser rejects common forms such as SET @a := ?.
func parseSet(sql string) (*setStatement, error) {
	s := sqltext.ScanInMode(sql, "")
	switch {
	case !s.Is(0, "SET"), len(s.Tokens) == 1, s.Is(len(s.Tokens)-1, ","):
		return nil, refuseForm()
	case s.Is(1, "TRANSACTION"):
		c, err := parseCharacteristics(s, s.Rest(2))
		return &setStatement{next: c}, err
	case s.Is(1, "SESSION", "LOCAL") && s.Is(2, "TRANSACTION"):
		c, err := parseCharacteristics(s, s.Rest(3))
		return &setStatement{session: c}, err
	}

	var set setStatement
	for _, item := range s.Split(s.Rest(1), ",") {
		targets, err := parseTargets(s, item)
		if err != nil {
			return nil, err
		}
		set.targets = append(set.targets, targets...)
	}
	// An assignment inside a value changes a variable too.
	for i := range s.Tokens {
		if s.Is(i, ";") {
			return nil, refuseForm()
		} else if isUserVariable(s, i) && s.Is(i+1, ":") {
			v, err := userVariable(s.TextAt(i))
			if err != nil {
				return nil, err
			}
			set.targets = append(set.targets, v)
		}
	}
	return &set, nil
}

func parseCharacteristics(s *sqltext.Statement, list sqltext.Span) (*characteristics, error) {
	if list.Empty() {
		return nil, refuseForm()
	}
	var c characteristics
	for _, item := range s.Split(list, ",") {
		words := s.Phrase(item)
		level, isLevel := strings.CutPrefix(words, "ISOLATION LEVEL ")
		switch {
		case isLevel && slices.Contains(slices.Collect(maps.Values(isolationLevels)), level):
			c.isolation = level
		case words == "READ ONLY" || words == "READ WRITE":
			c.access = words
		default:
			return nil, refuseForm()
		}
	}
	return &c, nil
}

var plainName = regexp.MustCompile(`^\w+$`)

// parseTargets returns the variables that one item of a SET assigns.
func parseTargets(s *sqltext.Statement, item sqltext.Span) ([]variable, error) {
	target := sqltext.Span{From: item.From, To: s.Find(item, "=", ":")}
	switch {
	case s.Is(item.From, "NAMES", "CHARSET", "CHARACTER", "CHAR"):
		return []variable{
			systemVariable("character_set_client"), systemVariable("character_set_results"), systemVariable("collation_connection"),
		}, nil
	case s.Is(item.From, "GLOBAL", "PERSIST", "PERSIST_ONLY"):
		return nil, refuseGlobal()
	case target.Empty() || target == item:
		return nil, refuseForm()
	case target.To == target.From+1 && isUserVariable(s, target.From):
		v, err := userVariable(s.Text(target))
		return []variable{v}, err
	case s.Is(target.From, "SESSION", "LOCAL") && !s.Is(target.From+1, "."):
		target.From++
	}

	name, marked := strings.CutPrefix(strings.ToLower(strings.ReplaceAll(s.Phrase(target), "`", "")), "@@")
	scope, unscoped, scoped := strings.Cut(name, ".")
	if scoped {
		if scope = strings.TrimSpace(scope); scope != "session" && scope != "local" {
			return nil, refuseGlobal()
		}
		name = unscoped
	}
	name = strings.TrimSpace(name)
	value := s.Phrase(sqltext.Span{From: s.Skip(target.To, ":") + 1, To: item.To})
	return []variable{systemVariable(name)}, checkVariable(name, value, marked && !scoped)
}

func checkVariable(name, value string, bareMarker bool) error {
	switch name {
	case "autocommit":
		// This cannot wait for the server's verdict: switching it back on would commit.
		if !slices.Contains([]string{"1", "ON", "TRUE", "'ON'"}, value) {
			return fault.Refuse("turn autocommit off", "begin transactions explicitly")
		}
	case "transaction_isolation", "transaction_read_only", "tx_isolation", "tx_read_only":
		if bareMarker {
			return fault.Refuse("set @@"+name+" for the next transaction", "use SET TRANSACTION, or SET SESSION "+name)
		}
	case "password":
		return refuseForm()
	}
	if wayOut, ok := unsupportedVariables[name]; ok {
		return fault.Refuse("set "+name, wayOut)
	}
	if !plainName.MatchString(name) {
		return refuseForm()
	}
	return nil
}

var userName = regexp.MustCompile(`^[\w$. -]+$`)

func isUserVariable(s *sqltext.Statement, i int) bool {
	return s.Tokens[i].Kind == sqltext.Variable && !strings.HasPrefix(s.TextAt(i), "@@")
}

// userVariable spells a name, whose letter case does not matter, in backquotes.
func userVariable(token string) (variable, error) {
	name := token[1:]
	if len(name) > 1 && strings.ContainsAny(name[:1], "'\"`") {
		name = name[1 : len(name)-1]
	}
	// Which other names are the same depends on the character set and the server.
	if !userName.MatchString(name) {
		return variable{}, fault.Refuse("set the variable "+token, "use ASCII letters, digits, dots and underscores in its name")
	}
	return variable{"@`" + strings.ToLower(name) + "`"}, nil
}
