package session

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/fault"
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

// setToken matches a comment, a quoted text, a word, or any other character. The
// SQL parser is of no use here: it rejects common forms, such as SET @a := ?.
var setToken = regexp.MustCompile(`(?s)/\*M?!\d*|/\*.*?\*/|(?:#|--[\x00-\x09\x0b-\x20])[^\n]*|--\n|` +
	`'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|` + "`(?:[^`]|``)*`" + `|@@|:=|[\w$.\x{80}-\x{10ffff}]+|\S`)

// tokenize drops comments, and keeps the text of the executable ones.
func tokenize(sql string) []string {
	var tokens []string
	all := setToken.FindAllString(sql, -1)
	executable := false
	for i := 0; i < len(all); i++ {
		switch token := all[i]; {
		case strings.HasPrefix(token, "/*!"), strings.HasPrefix(token, "/*M!"):
			executable = true
		case executable && token == "*" && i+1 < len(all) && all[i+1] == "/":
			executable = false
			i++
		case strings.HasPrefix(token, "/*"), strings.HasPrefix(token, "--"), token[0] == '#':
		default:
			tokens = append(tokens, token)
		}
	}
	for len(tokens) > 0 && tokens[len(tokens)-1] == ";" {
		tokens = tokens[:len(tokens)-1]
	}
	return tokens
}

// splitList splits tokens at the commas outside parentheses.
func splitList(tokens []string) [][]string {
	var items [][]string
	depth, start := 0, 0
	for i, token := range tokens {
		switch {
		case token == "(":
			depth++
		case token == ")":
			depth--
		case token == "," && depth == 0:
			items, start = append(items, tokens[start:i]), i+1
		}
	}
	return append(items, tokens[start:])
}

// cut removes the leading words, in any letter case, if they are there.
func cut(tokens []string, words ...string) ([]string, bool) {
	if len(tokens) >= len(words) && slices.EqualFunc(tokens[:len(words)], words, strings.EqualFold) {
		return tokens[len(words):], true
	}
	return tokens, false
}

func cutAny(tokens []string, words ...string) ([]string, bool) {
	for _, word := range words {
		if rest, ok := cut(tokens, word); ok {
			return rest, true
		}
	}
	return tokens, false
}

func refuseForm() error {
	return fault.Refuse("run this form of SET",
		"set session variables, user variables, NAMES or TRANSACTION, one statement at a time, or connect to each server directly")
}

func refuseGlobal() error {
	return fault.Refuse("set a global variable", "connect to each server directly")
}

func parseSet(sql string) (*setStatement, error) {
	tokens, ok := cut(tokenize(sql), "SET")
	if !ok || slices.Contains(tokens, ";") {
		return nil, refuseForm()
	}
	rest, session := cutAny(tokens, "SESSION", "LOCAL")
	if rest, ok := cut(rest, "TRANSACTION"); ok {
		c, err := parseCharacteristics(rest)
		if session {
			return &setStatement{session: c}, err
		}
		return &setStatement{next: c}, err
	}

	var s setStatement
	for _, item := range splitList(tokens) {
		targets, err := parseTargets(item)
		if err != nil {
			return nil, err
		}
		s.targets = append(s.targets, targets...)
	}
	// An assignment inside a value changes a variable too.
	for i := 2; i < len(tokens); i++ {
		if tokens[i] == ":=" && tokens[i-2] == "@" {
			v, err := userVariable(tokens[i-1])
			if err != nil {
				return nil, err
			}
			s.targets = append(s.targets, v)
		}
	}
	return &s, nil
}

func parseCharacteristics(tokens []string) (*characteristics, error) {
	var c characteristics
	for _, item := range splitList(tokens) {
		words := strings.ToUpper(strings.Join(item, " "))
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
func parseTargets(item []string) ([]variable, error) {
	_, names := cutAny(item, "NAMES", "CHARSET", "CHARACTER", "CHAR")
	if names {
		return []variable{
			systemVariable("character_set_client"), systemVariable("character_set_results"), systemVariable("collation_connection"),
		}, nil
	}
	if _, global := cutAny(item, "GLOBAL", "PERSIST", "PERSIST_ONLY"); global {
		return nil, refuseGlobal()
	}
	equals := slices.IndexFunc(item, func(token string) bool { return token == "=" || token == ":=" })
	if equals < 1 {
		return nil, refuseForm()
	}
	target, value := item[:equals], item[equals+1:]
	if len(target) == 2 && target[0] == "@" {
		v, err := userVariable(target[1])
		return []variable{v}, err
	}

	target, marked := cut(target, "@@")
	if !marked {
		target, _ = cutAny(target, "SESSION", "LOCAL")
	}
	name := strings.ToLower(strings.ReplaceAll(strings.Join(target, " "), "`", ""))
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

func checkVariable(name string, value []string, bareMarker bool) error {
	switch name {
	case "autocommit":
		// This cannot wait for the server's verdict: switching it back on would commit.
		if rest, on := cutAny(value, "1", "ON", "TRUE", "'ON'"); !on || len(rest) > 0 {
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
