// Package noglogflags takes glog's flags off the command line.
//
// The driver's SQL parser links github.com/golang/glog, which defines -v and
// eight more flags in package flag. A program that defines one of them too
// panics at start with "flag redefined: v". Add this line to the package that
// defines the flag:
//
//	import _ "github.com/shardmysql/shardmysql/noglogflags"
//
// It replaces [flag.CommandLine] by a set that has every other flag defined so
// far. Do not use it in a program that is configured by glog's flags.
package noglogflags

import (
	"flag"
	"slices"

	_ "github.com/golang/glog" // defines its flags before init runs
)

var glogFlags = []string{
	"v", "vmodule", "log_backtrace_at", "logtostderr", "alsologtostderr", "stderrthreshold",
	"log_dir", "log_link", "logbuflevel",
}

func init() {
	old := flag.CommandLine
	fresh := flag.NewFlagSet(old.Name(), old.ErrorHandling())
	fresh.Usage = old.Usage
	old.VisitAll(func(f *flag.Flag) {
		if !slices.Contains(glogFlags, f.Name) {
			fresh.Var(f.Value, f.Name, f.Usage)
		}
	})
	flag.CommandLine = fresh // package flag has no way to remove a flag
}
