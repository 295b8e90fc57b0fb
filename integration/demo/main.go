// Demo starts a server, loads orders into eight shards, and pages through them
// with the driver beside paging=recent and paging=plain, and then with a journal
// while they are written. Run it with "make demo".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/shardmysql/shardmysql/integration/internal/testserver"
)

func main() {
	rows := flag.Int("rows", 1_000_000, "number of orders to load")
	flag.Parse()
	err := runOnOwnServer(*rows)
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func runOnOwnServer(rows int) (err error) {
	if rows < leastRows {
		return fmt.Errorf("-rows must be at least %d, so that there is a page %d", leastRows, incidentPage)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("Starting a server")
	server, err := testserver.Open(ctx)
	if err != nil {
		return err
	}
	defer func() {
		fmt.Println("\nCleaning up")
		err = errors.Join(err, server.Close())
	}()
	return run(ctx, server, rows, os.Stdout)
}
