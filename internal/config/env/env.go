// Package env fills environment variables into the values of a topology.
package env

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
)

// os.Expand would also take the $word of a password for a variable.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?`)

// Expand replaces each ${NAME} by that variable, and each $${ by ${. Any other
// $ is itself, and so is all that a variable holds. No error quotes the text.
func Expand(text string) (string, error) {
	var failure error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			failure = cmp.Or(failure, errors.New("has a ${ that does not begin ${NAME}: write a pattern without $, as in {0..7}, and a literal ${ as $${"))
			return ""
		}
		name := match[2 : len(match)-1]
		value, set := os.LookupEnv(name)
		if !set {
			failure = cmp.Or(failure, fmt.Errorf("the environment variable %s is not set", name))
		}
		return value
	})
	return expanded, failure
}
