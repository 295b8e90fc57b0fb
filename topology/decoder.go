package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/shardmysql/shardmysql/internal/config/env"
)

// A decoder walks the YAML tree itself, since the library's errors quote
// values, passwords among them. It keeps its first error, and the line of
// every path, for the mistakes that are found later.
type decoder struct {
	lines map[string]int
	err   error
}

// A field is one key of a mapping.
type field struct {
	name, path string
	value      *yaml.Node
}

func (d *decoder) fail(path, format string, args ...any) {
	if d.err == nil {
		d.err = mistakeAt(path, format, args...)
	}
}

func (d *decoder) check(path string, err error) {
	if err != nil {
		d.fail(path, "%v", err)
	}
}

// lineOf returns the line of a path, or of the nearest one that encloses it.
func (d *decoder) lineOf(path string) int {
	for path != "" && d.lines[path] == 0 {
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
	return d.lines[path]
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isEmpty(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// fields returns the keys of a mapping, merged ones included, ordered by name.
func (d *decoder) fields(path string, node *yaml.Node) []field {
	if node = resolve(node); isEmpty(node) || d.err != nil {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		d.fail(path, "must be a mapping, with lines such as key: value")
		return nil
	}
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		switch {
		case key.Kind != yaml.ScalarNode || isEmpty(key):
			d.fail(path, "has a key that is not a name, on line %d", key.Line)
		case lines[key.Value] != 0:
			d.fail(path, "has the same key on lines %d and %d", lines[key.Value], key.Line)
		}
		lines[key.Value] = key.Line
	}
	var values map[string]yaml.Node
	if node.Decode(&values) != nil {
		d.fail(path, "has a key or a << that cannot be read")
	}
	var fields []field
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value := values[name]
		f := field{name: name, path: join(path, name), value: &value}
		if d.lines[f.path] = lines[name]; lines[name] == 0 {
			d.lines[f.path] = value.Line
		}
		fields = append(fields, f)
	}
	return fields
}

// known is fields for a mapping with fixed keys, which match in any letter case.
func (d *decoder) known(path string, node *yaml.Node, keys ...string) []field {
	fields := d.fields(path, node)
	for i, f := range fields {
		name := strings.ToLower(f.name)
		switch {
		case !slices.Contains(keys, name) && mayBeSecret(f.name, node):
			d.fail(path, "has an unknown key on line %d: use %s, with a space after the colon, and a DSN in quotes", d.lines[f.path], strings.Join(keys, ", "))
			return nil
		case !slices.Contains(keys, name):
			d.fail(f.path, "unknown key: use %s", strings.Join(keys, ", "))
			return nil
		case slices.ContainsFunc(fields[:i], func(earlier field) bool { return earlier.name == name }):
			d.fail(f.path, "is given twice, in different letter case")
		}
		fields[i].name, fields[i].path = name, join(path, name)
		d.lines[fields[i].path] = d.lines[f.path]
	}
	return fields
}

// mayBeSecret reports whether a key may be a piece of a DSN that lacks quotes.
func mayBeSecret(key string, mapping *yaml.Node) bool {
	return strings.ContainsAny(key, ":@") || resolve(mapping).Style == yaml.FlowStyle &&
		slices.ContainsFunc(resolve(mapping).Content, func(n *yaml.Node) bool { return strings.Contains(n.Value, "@") })
}

func (d *decoder) list(path string, node *yaml.Node) []*yaml.Node {
	if node = resolve(node); isEmpty(node) || d.err != nil {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		d.fail(path, "must be a list, with a - before each item")
		return nil
	}
	for i, item := range node.Content {
		d.lines[fmt.Sprintf("%s[%d]", path, i)] = item.Line
	}
	return node.Content
}

// text returns a value as it is written, so that 010 or 1e3 is not taken for
// some number. Variables are filled in only now, so that they can hold anything.
func (d *decoder) text(path string, node *yaml.Node) string {
	switch node = resolve(node); {
	case node.Kind != yaml.ScalarNode:
		d.fail(path, "must be one value; put it in quotes if it begins with { or [, or holds a colon and a space")
	case isEmpty(node):
		d.fail(path, "has no value")
	}
	value, err := env.Expand(strings.TrimSpace(node.Value))
	d.check(path, err)
	return value
}

// texts reads a list of values, or one alone.
func (d *decoder) texts(path string, node *yaml.Node) []string {
	if resolve(node).Kind != yaml.SequenceNode {
		return []string{d.text(path, node)}
	}
	var values []string
	for i, item := range d.list(path, node) {
		values = append(values, d.text(fmt.Sprintf("%s[%d]", path, i), item))
	}
	return values
}
