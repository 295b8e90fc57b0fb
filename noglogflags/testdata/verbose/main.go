package main

import (
	"database/sql"
	"flag"
	"fmt"
	"slices"

	_ "github.com/shardmysql/shardmysql"
	"github.com/shardmysql/shardmysql/internal/testdata/earlyflag"
)

var verbose = flag.Bool("v", false, "say more")

func main() {
	flag.Usage = func() {
		fmt.Println("own usage")
		flag.PrintDefaults()
	}
	flag.Parse()
	fmt.Println(*verbose, *earlyflag.Value, slices.Contains(sql.Drivers(), "shardmysql"))
}
