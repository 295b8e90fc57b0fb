package shardmysql_test

import (
	"flag"
	"log"
	"os"
	"testing"
)

// TestMain leaves the examples, which need shards, to TestExamplesOfTheDriver in
// integration. That runs them with SHOP_DSN set.
func TestMain(m *testing.M) {
	flag.Parse()
	if os.Getenv("SHOP_DSN") == "" {
		if err := flag.Set("test.skip", "^Example"); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
