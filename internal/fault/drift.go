package fault

import "fmt"

// DriftError reports shards of one table whose definitions differ, so that
// their rows cannot be routed or merged as one table's. Nothing was run.
type DriftError struct {
	// Table is the logical table.
	Table string
	// Shard is the one that differs from most others, as "source.table".
	Shard string
	// Difference says how, such as "column name has collation x, but y on a.orders_0".
	Difference string
}

func (e *DriftError) Error() string {
	return fmt.Sprintf("shardmysql: the shards of %s differ: on %s, %s: finish the DDL that was under way, or make the shards alike",
		e.Table, e.Shard, e.Difference)
}
