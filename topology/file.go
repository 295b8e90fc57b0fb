package topology

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Load reads and checks a topology file. Each ${NAME} in a value is replaced
// by that environment variable. An error gives the file, the line and the key,
// and never a password.
func Load(path string) (*Topology, error) {
	data, err := os.ReadFile(path) //nolint:gosec // The caller chooses the file.
	if err != nil {
		return nil, fmt.Errorf("shardmysql: cannot read the topology: %w", err)
	}
	t, err := Parse(data)
	if m, ok := errors.AsType[*mistake](err); ok {
		m.file = path
	}
	return t, err
}

// Parse is [Load] for the contents of a file.
func Parse(data []byte) (*Topology, error) {
	root, err := parseYAML(data)
	if err != nil {
		return nil, err
	}
	d := decoder{lines: map[string]int{}}
	t := d.topology(root)
	if err = d.err; err == nil {
		_, err = t.Expand()
	}
	if m, ok := errors.AsType[*mistake](err); ok {
		m.line = d.lineOf(m.path)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func parseYAML(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, mistakeAt("", "is empty: it needs sources, and usually tables")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxMistake(err, data)
		case isEmpty(document.Content[0]):
		case root != nil:
			return nil, &mistake{line: document.Line, cause: "a second YAML document begins here: remove the ---"}
		default:
			root = document.Content[0]
		}
	}
}

var (
	// The one message of the YAML parser that quotes the file.
	unknownAnchor = regexp.MustCompile(`unknown anchor '.*' referenced`)
	bareBrace     = regexp.MustCompile(`(?m)\[[^\]"']*\{|[:-] +\{[^:\n]*$`)
	tabIndent     = regexp.MustCompile(`(?m)^ *\t`)
)

const noBreakSpace = "\u00a0"

func syntaxMistake(err error, data []byte) error {
	cause := unknownAnchor.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "a value begins with * and names no anchor")
	switch {
	case tabIndent.Match(data):
		cause += " (indent with spaces, not tabs)"
	case bytes.Contains(data, []byte(noBreakSpace)):
		cause += " (the file holds a no-break space, as text from a web page may: retype it as a space)"
	case bytes.Contains(data, []byte("```")):
		cause += " (remove the ``` lines of Markdown)"
	case bareBrace.Match(data):
		cause += ` (put a name with braces in quotes, as in "{a,b}.orders_{0..7}")`
	}
	return mistakeAt("", "is not valid YAML: %s", cause)
}
