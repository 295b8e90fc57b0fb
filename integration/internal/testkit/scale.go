package testkit

import (
	"os"
	"strconv"
)

// EnvScale multiplies the seeds of the paging property test, for a long run.
const EnvScale = "SHARDMYSQL_TEST_SCALE"

// Scale returns how many seeds a test runs that takes quick of them by default.
func Scale(quick int) int {
	factor, _ := strconv.Atoi(os.Getenv(EnvScale)) // unset means 1
	return quick * max(factor, 1)
}
