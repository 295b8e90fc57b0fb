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

// parseSet reads tokens, since the SQL parser rejects common forms, such as SET @a := ?.
func parseSet(sql string) (*setStatement, error) {
	text := sqltext.ScanInMode(sql, "")
	end := len(text.Tokens)
	if !text.Is(0, "SET") || end == 1 || text.Find(text.All(), ";") < end {
		return nil, refuseForm()
	}
	var s setStatement
	var err error
	switch {
	case text.Is(1, "TRANSACTION"):
		s.next, err = parseCharacteristics(text, sqltext.Span{From: 2, To: end})
		return &s, err
	case text.Is(1, "SESSION", "LOCAL") && text.Is(2, "TRANSACTION"):
		s.session, err = parseCharacteristics(text, sqltext.Span{From: 3, To: end})
		return &s, err
	}
	for _, item := range text.Split(sqltext.Span{From: 1, To: end}, ",") {
		targets, err := parseTargets(text, item)
		if err != nil {
			return nil, err
		}
		s.targets = append(s.targets, targets...)
	}
	// An assignment inside a value changes a variable too.
	for i, token := range text.Tokens {
		if name := text.SQL[token.Start:token.End]; token.Kind == sqltext.Variable && !strings.HasPrefix(name, "@@") && text.Is(i+1, ":") {
			v, err := userVariable(name[1:])
			if err != nil {
				return nil, err
			}
			s.targets = append(s.targets, v)
		}
	}
	return &s, nil
}

func parseCharacteristics(text *sqltext.Statement, list sqltext.Span) (*characteristics, error) {
	var c characteristics
	for item := range strings.SplitSeq(text.Text(list), ",") {
		words := strings.ToUpper(strings.Join(strings.Fields(item), " "))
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
func parseTargets(text *sqltext.Statement, item sqltext.Span) ([]variable, error) {
	target := sqltext.Span{From: item.From, To: text.Find(item, "=", ":")}
	switch {
	case text.Is(item.From, "NAMES", "CHARSET", "CHARACTER", "CHAR"):
		return []variable{
			systemVariable("character_set_client"), systemVariable("character_set_results"), systemVariable("collation_connection"),
		}, nil
	case text.Is(item.From, "GLOBAL", "PERSIST", "PERSIST_ONLY"):
		return nil, refuseGlobal()
	case target.Empty() || target.To == item.To:
		return nil, refuseForm()
	case text.Is(item.From, "SESSION", "LOCAL"):
		target.From++
	}
	name, marked := strings.CutPrefix(text.Text(target), "@@")
	if !marked && target.To == item.From+1 && strings.HasPrefix(name, "@") {
		v, err := userVariable(name[1:])
		return []variable{v}, err
	}

	name = strings.ToLower(strings.ReplaceAll(name, "`", ""))
	value := text.Text(sqltext.Span{From: min(text.Find(item, "=")+1, item.To), To: item.To})
	scope, unscoped, scoped := strings.Cut(name, ".")
	if scoped {
		if scope != "session" && scope != "local" {
			return nil, refuseGlobal()
		}
		name = strings.TrimSpace(unscoped)
	}
	if err := checkVariable(name, value, marked && !scoped); err != nil {
		return nil, err
	}
	return []variable{systemVariable(name)}, nil
}

func checkVariable(name, value string, bareMarker bool) error {
	switch name {
	case "autocommit":
		// This cannot wait for the server's verdict: switching it back on would commit.
		if !slices.Contains([]string{"1", "ON", "TRUE", "'ON'"}, strings.ToUpper(value)) {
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

// userVariable spells a name, whose letter case does not matter, in backquotes.
func userVariable(token string) (variable, error) {
	name := token
	if len(token) > 1 && strings.ContainsAny(token[:1], "'\"`") {
		name = token[1 : len(token)-1]
	}
	// Which other names are the same depends on the character set and the server.
	if !userName.MatchString(name) {
		return variable{}, fault.Refuse("set the variable @"+token, "use ASCII letters, digits, dots and underscores in its name")
	}
	return variable{"@`" + strings.ToLower(name) + "`"}, nil
}
