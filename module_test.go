package shardmysql_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shardmysql/shardmysql/internal/testgo"
)

const vitess = "vitess.io/vitess"

// floors are the requirements that are not Vitess's own, each at the oldest
// version that works.
var floors = map[string]string{
	vitess:                               "v0.24.4",
	"github.com/go-sql-driver/mysql":     "v1.11.0", // has tinyInt1IsBool, and the form of BIGINT UNSIGNED that aggregates copy
	"github.com/gofrs/flock":             "v0.8.1",
	"github.com/hashicorp/golang-lru/v2": "v2.0.1",
	"github.com/natefinch/atomic":        "v1.0.1",
	"github.com/redis/go-redis/v9":       "v9.0.0",
	"github.com/rivo/uniseg":             "v0.4.7",  // progressbar requires it
	"github.com/schollz/progressbar/v3":  "v3.18.0", // has OptionSetSpinnerChangeInterval
	"github.com/shopspring/decimal":      "v1.5.0",  // NumDigits is right for powers of ten

	"filippo.io/edwards25519":          "v1.2.0",                             // go-sql-driver requires it
	"github.com/dgryski/go-rendezvous": "v0.0.0-20200823014737-9f7001d12a5f", // go-redis requires it
	"github.com/mitchellh/colorstring": "v0.0.0-20190213212951-d06e56a500db", // progressbar requires it
}

type moduleFile struct {
	Require []struct{ Path, Version string }
	Replace []any
}

func readModuleFile(t *testing.T, path string) (file moduleFile) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(testgo.Run(t, ".", nil, "go", "mod", "edit", "-json", path)), &file))
	require.NotEmpty(t, file.Require)
	return file
}

// go install refuses a module with a replace directive.
func TestModuleReplacesNothing(t *testing.T) {
	assert.Empty(t, readModuleFile(t, "go.mod").Replace)
}

// Each requirement raises that library in every program that adds the driver,
// whether or not the program links it.
func TestModuleRequiresTheOldestVersions(t *testing.T) {
	oldest := map[string]string{}
	path := testgo.Run(t, ".", nil, "go", "list", "-f", "{{.Module.GoMod}}", vitess+"/go/vt/sqlparser")
	for _, required := range readModuleFile(t, strings.TrimSpace(path)).Require {
		oldest[required.Path] = required.Version
	}
	for _, required := range readModuleFile(t, "go.mod").Require {
		want, ok := floors[required.Path]
		if !ok {
			want = oldest[required.Path]
		}
		assert.Equal(t, want, required.Version, "%s: move it to integration/go.mod, or give the reason in floors", required.Path)
	}
}

// A workspace builds with the highest version that any of its modules requires,
// so a library of the tests could keep go.mod's own versions from being tested.
func TestWorkspaceRaisesNoVersion(t *testing.T) {
	versions := func(env ...string) []string {
		const format = "{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}{{end}}{{end}}"
		return sortedSet(testgo.Run(t, ".", env, "go", "list", "-deps", "-test", "-f", format, "./..."))
	}
	alone := versions("GOWORK=off")
	require.NotEmpty(t, alone)
	assert.Equal(t, alone, versions(), "integration/go.mod requires a later version than go.mod")
}
