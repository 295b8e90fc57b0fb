package fault

import (
	"fmt"
	"strings"
)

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

// MissingShard starts the Difference of a shard that does not exist.
const MissingShard = "the table is missing"

func (e *DriftError) Error() string {
	wayOut := "finish the DDL that was under way, or make the shards alike"
	if strings.HasPrefix(e.Difference, MissingShard) {
		wayOut = "restore a shard that was lost, and copy or spread the rows of a table that was there before the topology; " +
			"after DDL that failed partway, or for a new range or period, run that DDL through this driver"
	}
	return fmt.Sprintf("shardmysql: the shards of %s differ: on %s, %s: %s", e.Table, e.Shard, e.Difference, wayOut)
}
