// Package testkit builds a sharded copy of some tables and an unsharded one,
// the oracle, and compares the driver's answers with the oracle's. Data is
// loaded and checked through go-sql-driver, never through the driver under
// test, which the test binary must register as "shardmysql".
//
//	for _, layout := range testkit.Layouts {
//		pair := layout.Shared(t).Open(t, testkit.Access{Options: "paging=exact"})
//		pair.Query(t, "SELECT id FROM orders ORDER BY id LIMIT ?, 10", 500)
//	}
//
// A [Fixture] comes from a [Layout] (3,000 awkward orders), from [New] (a
// test's own tables) or from [Orders] (millions of rows). [Fixture.Open] gives
// a [Pair], whose methods run a statement on both copies.
package testkit
