package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shardmysql/shardmysql/internal/sql/sqltext"
)

// statement is SQL from the command line, with its arguments.
type statement struct {
	*sqltext.Statement
	args []any
}

// takeStatement makes a command take one statement, and the flag --args.
func (t *tool) takeStatement(command *cobra.Command, run func(*cobra.Command, statement) error) *cobra.Command {
	args := command.Flags().String("args", "[]", `the values of the placeholders, as a JSON array: '[42, "ann", null]'`)
	command.Args = func(_ *cobra.Command, words []string) error {
		switch {
		case len(words) == 1:
			return nil
		case command.Flags().Lookup("output") != nil:
			return errors.New("give one table, or one statement in quotes, and name the file with --output")
		}
		return errors.New("give one statement, in quotes, or - to read it from standard input, and its values with --args")
	}
	command.RunE = func(command *cobra.Command, words []string) error {
		s, err := t.readStatement(words[0], *args)
		if err != nil {
			return usageError{err}
		}
		return run(command, s)
	}
	return command
}

func (t *tool) readStatement(text, args string) (statement, error) {
	if text == "-" {
		input, err := io.ReadAll(transform.NewReader(t.stdin, unicode.BOMOverride(transform.Nop)))
		if err != nil {
			return statement{}, err
		}
		text = string(input)
	}
	s := statement{Statement: sqltext.Scan(text, sqltext.Names{})}
	var err error
	switch s.args, err = parseArgs(args); {
	case err != nil:
		return s, err
	case len(s.Tokens) == 0:
		return s, errors.New("the statement is empty")
	case s.Has(s.All(), ";") && !s.Is(0, "CREATE"):
		return s, errors.New("give one statement at a time")
	case s.Params != len(s.args):
		return s, fmt.Errorf("the statement has %s, and --args has %s", count(s.Params, "placeholder"), count(len(s.args), "value"))
	}
	return s, nil
}

// parseArgs keeps every digit of a number: one that is no 64-bit integer goes
// as text, which the server converts.
func parseArgs(text string) ([]any, error) {
	wrong := errors.New(`--args must be a JSON array of numbers, strings, booleans and nulls, such as '[42, "ann"]'`)
	var args []any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&args) != nil || decoder.More() {
		return nil, wrong
	}
	for i, arg := range args {
		switch v := arg.(type) {
		case nil, bool, string:
		case json.Number:
			if signed, err := v.Int64(); err == nil {
				args[i] = signed
			} else if unsigned, err := strconv.ParseUint(v.String(), 10, 64); err == nil {
				args[i] = unsigned
			} else {
				args[i] = v.String()
			}
		default:
			return nil, wrong
		}
	}
	return args, nil
}
