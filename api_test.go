package shardmysql_test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/testgo"
)

var updateAPI = flag.Bool("update", false, "write api.txt again")

// TestExportedAPI holds the exported names to api.txt. Programs are written
// against them, so a line may be added there but never changed or removed.
func TestExportedAPI(t *testing.T) {
	public := strings.Fields(testgo.Run(t, ".", nil, "go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."))
	public = slices.DeleteFunc(public, func(path string) bool { return strings.Contains(path, "/internal/") })
	exports := map[string]string{}
	for line := range strings.Lines(testgo.Run(t, ".", nil, "go", append([]string{"list", testgo.Race(), "-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var lines []string
	for _, path := range public {
		p, err := compiled.Import(path)
		require.NoError(t, err)
		for _, name := range p.Scope().Names() {
			if object := p.Scope().Lookup(name); object.Exported() {
				lines = append(lines, declarations(object)...)
			}
		}
	}
	slices.Sort(lines)
	got := strings.Join(lines, "\n") + "\n"
	if *updateAPI {
		require.NoError(t, os.WriteFile("api.txt", []byte(got), 0o600))
	}
	want, err := os.ReadFile("api.txt")
	require.NoError(t, err)
	require.Equal(t, string(want), got)
}

// declarations describes an object and, for a type, its exported fields and methods.
func declarations(object types.Object) []string {
	spell := func(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }
	name := object.Pkg().Name() + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, spell(object.Type()), object.Val())}
	case *types.TypeName:
		lines := []string{name + " type " + spell(object.Type().Underlying())}
		if fields, ok := object.Type().Underlying().(*types.Struct); ok {
			lines[0] = name + " type struct"
			for field := range fields.Fields() {
				if field.Exported() {
					lines = append(lines, name+"."+field.Name()+" "+spell(field.Type()))
				}
			}
		}
		for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
			if method.Obj().Exported() {
				lines = append(lines, name+"."+method.Obj().Name()+" "+spell(method.Type()))
			}
		}
		return lines
	}
	return []string{name + " " + spell(object.Type())}
}
