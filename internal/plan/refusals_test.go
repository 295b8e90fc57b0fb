package plan_test

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	refusalsFile = "testdata/refusals.list"
	refusalsHead = `# Every refusal in the source, after "shardmysql: cannot". {} stands for text that is
# known only at run time. + marks those that a golden plan shows, and - the others.
`
	unknown = "{}"
)

// TestEveryRefusalIsListed keeps a refusal from changing, appearing or losing its
// golden unnoticed. The list has no positions, so that code can move.
func TestEveryRefusalIsListed(t *testing.T) {
	calls := readCalls(sourceFiles(t)).refusals()
	require.NotEmpty(t, calls)
	messages := slices.Compact(slices.Sorted(slices.Values(slices.Concat(calls...))))
	shown := shownMessages(t, messages)

	list := refusalsHead
	for _, message := range messages {
		mark := "- "
		if shown[message] {
			mark = "+ "
		}
		list += mark + message + "\n"
	}
	if *update {
		require.NoError(t, os.WriteFile(refusalsFile, []byte(list), 0o644))
	}
	want, got := strings.Split(readFile(t, refusalsFile), "\n"), strings.Split(list, "\n")
	const advice = "if the change is meant, run the test with -update"
	assert.Empty(t, without(want, got), "these are in %s alone; %s", refusalsFile, advice)
	assert.Empty(t, without(got, want), "these are missing from %s; %s", refusalsFile, advice)

	reached := slices.DeleteFunc(slices.Clone(calls), func(texts []string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return shown[text] })
	})
	t.Logf("the goldens show %d of %d messages, from %d of %d calls of fault.Refuse", len(shown), len(messages), len(reached), len(calls))
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// shownMessages matches each refusal of the goldens to the longest message that fits it.
func shownMessages(t *testing.T, messages []string) map[string]bool {
	t.Helper()
	messages = slices.SortedStableFunc(slices.Values(messages), func(a, b string) int { return len(b) - len(a) })
	patterns := make([]*regexp.Regexp, len(messages))
	for i, message := range messages {
		patterns[i] = regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(message), regexp.QuoteMeta(unknown), ".*") + "$")
	}
	shown := map[string]bool{}
	for _, line := range goldenLines(t) {
		if text, ok := strings.CutPrefix(line, failureMark+"shardmysql: cannot "); ok {
			at := slices.IndexFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
			if assert.GreaterOrEqual(t, at, 0, "the source has no refusal that reads %q", text) {
				shown[messages[at]] = true
			}
		}
	}
	return shown
}

// function is a declared function, or a literal that is assigned to a name.
type function struct {
	pkg, name string
	params    []string
	body      *ast.BlockStmt
}

// call is a call and the function that makes it.
type call struct {
	*ast.CallExpr
	in *function
}

// source works out the strings that the product's expressions can give. It goes by
// names alone, and follows constants, local variables and the parameters of helpers.
type source struct {
	// calls is by the name that is called, and the others by package and name.
	calls     map[string][]call
	functions map[string]*function
	constants map[string]ast.Expr
}

func readCalls(files []*ast.File) *source {
	s := &source{calls: map[string][]call{}, functions: map[string]*function{}, constants: map[string]ast.Expr{}}
	for _, file := range files {
		s.read(&function{pkg: file.Name.Name, body: &ast.BlockStmt{}}, file)
	}
	return s
}

func (s *source) read(in *function, root ast.Node) {
	enter := func(name string, signature *ast.FuncType, body *ast.BlockStmt) {
		f := &function{pkg: in.pkg, name: name, body: body}
		for _, field := range signature.Params.List {
			for _, param := range field.Names {
				f.params = append(f.params, param.Name)
			}
		}
		s.functions[f.pkg+"."+name] = f
		s.read(f, body)
	}
	ast.Inspect(root, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			enter(node.Name.Name, node.Type, node.Body)
			return false
		case *ast.AssignStmt:
			if literal, ok := node.Rhs[0].(*ast.FuncLit); ok {
				enter(types.ExprString(node.Lhs[0]), literal.Type, literal.Body)
				return false
			}
		case *ast.GenDecl:
			for _, spec := range node.Specs {
				if v, ok := spec.(*ast.ValueSpec); ok && in.name == "" && node.Tok == token.CONST && len(v.Values) == 1 {
					s.constants[in.pkg+"."+v.Names[0].Name] = v.Values[0]
				}
			}
		case *ast.CallExpr:
			name := types.ExprString(node.Fun)
			name = name[strings.LastIndexByte(name, '.')+1:]
			s.calls[name] = append(s.calls[name], call{node, in})
		}
		return true
	})
}

// refusals returns the messages of each call of fault.Refuse.
func (s *source) refusals() (calls [][]string) {
	for _, c := range s.calls["Refuse"] {
		messages := map[string]bool{}
		for _, text := range product(s.texts(c.Args[0], c.in), []string{": "}, s.texts(c.Args[1], c.in)) {
			for _, message := range s.asCalled(text, c.in) {
				messages[adjacent.ReplaceAllString(verb.ReplaceAllString(message, unknown), unknown)] = true
			}
		}
		calls = append(calls, slices.Collect(maps.Keys(messages)))
	}
	return calls
}

var (
	verb      = regexp.MustCompile(`%[.\d[\]]*[a-z]`)
	adjacent  = regexp.MustCompile(`(\{\})+`)
	parameter = regexp.MustCompile("\x00\\d+\x00")
)

// param stands in a text for a parameter of the function that it is in.
func param(i int) string { return fmt.Sprintf("\x00%d\x00", i) }

// asCalled returns a text of f as each call in its package completes it. Callers
// are the functions that the text has come through.
func (s *source) asCalled(text string, f *function, callers ...*function) (texts []string) {
	for _, c := range s.calls[f.name] {
		if parameter.MatchString(text) && c.in.pkg == f.pkg && len(c.Args) >= len(f.params) && !slices.Contains(callers, c.in) {
			for _, bound := range s.bind(text, c) {
				texts = append(texts, s.asCalled(bound, c.in, append(callers, f)...)...)
			}
		}
	}
	if texts == nil {
		return []string{parameter.ReplaceAllString(text, unknown)}
	}
	return texts
}

// bind puts a call's arguments in place of the parameters in a text.
func (s *source) bind(text string, c call) []string {
	return fill(text, parameter, func(_ int, match string) []string {
		i, _ := strconv.Atoi(strings.Trim(match, "\x00")) // param wrote it
		return s.texts(c.Args[i], c.in)
	})
}

// fill returns text with each choice of replacements for the matches of a pattern.
func fill(text string, pattern *regexp.Regexp, replacements func(n int, match string) []string) []string {
	between := pattern.Split(text, -1)
	texts := between[:1]
	for n, match := range pattern.FindAllString(text, -1) {
		texts = product(texts, replacements(n, match), between[n+1:n+2])
	}
	return texts
}

func product(factors ...[]string) []string {
	texts := []string{""}
	for _, factor := range factors {
		var longer []string
		for _, text := range texts {
			for _, more := range factor {
				longer = append(longer, text+more)
			}
		}
		texts = longer
	}
	return texts
}

// texts returns what an expression of f can give.
func (s *source) texts(e ast.Expr, f *function) []string {
	switch e := e.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil && text != "" {
			return []string{text}
		}
	case *ast.BinaryExpr:
		if e.Op == token.ADD {
			return product(s.texts(e.X, f), s.texts(e.Y, f))
		}
	case *ast.Ident:
		return s.named(e, f)
	case *ast.CallExpr:
		return s.returned(call{e, f})
	}
	return []string{unknown}
}

// named returns all that is assigned to a name before it is used.
func (s *source) named(name *ast.Ident, f *function) (texts []string) {
	if i := slices.Index(f.params, name.Name); i >= 0 {
		texts = append(texts, param(i))
	}
	for node := range ast.Preorder(f.body) {
		var left, right []ast.Expr
		switch node := node.(type) {
		case *ast.AssignStmt:
			left, right = node.Lhs, node.Rhs
		case *ast.ValueSpec:
			left, right = []ast.Expr{node.Names[0]}, node.Values
		}
		for i := 0; len(left) == len(right) && i < len(left) && node.End() <= name.Pos(); i++ {
			if types.ExprString(left[i]) == name.Name {
				texts = append(texts, s.texts(right[i], f)...)
			}
		}
	}
	if constant := s.constants[f.pkg+"."+name.Name]; texts == nil && constant != nil {
		return s.texts(constant, &function{pkg: f.pkg, body: &ast.BlockStmt{}})
	} else if texts == nil {
		return []string{unknown}
	}
	return slices.Compact(slices.Sorted(slices.Values(texts)))
}

// returned follows fmt.Sprintf, the last piece of a joined list, and functions that only return a phrase.
func (s *source) returned(c call) (texts []string) {
	name := types.ExprString(c.Fun)
	switch name {
	case "strings.Join":
		return s.texts(c.Args[0], c.in)
	case "append":
		return product([]string{unknown}, s.texts(c.Args[len(c.Args)-1], c.in))
	case "fmt.Sprintf":
		for _, format := range s.texts(c.Args[0], c.in) {
			texts = append(texts, fill(format, verb, func(n int, _ string) []string { return s.texts(c.Args[min(n+1, len(c.Args)-1)], c.in) })...)
		}
		return texts
	}
	if !strings.Contains(name, ".") {
		name = c.in.pkg + "." + name
	}
	if f := s.functions[name]; f != nil && len(f.body.List) == 1 && len(f.params) == len(c.Args) {
		if only, ok := f.body.List[0].(*ast.ReturnStmt); ok {
			for _, text := range s.texts(only.Results[0], f) {
				if strings.Contains(text, " ") {
					texts = append(texts, s.bind(text, c)...)
				}
			}
		}
	}
	if texts == nil {
		return []string{unknown}
	}
	return texts
}
