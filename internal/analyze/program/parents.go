package program

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardmysql/shardmysql/internal/meta/layout"
)

// checkParents refuses to give rows a parent that their server may not have. They
// are those of a physical table, which is a shard of t unless t is nil.
func (w *walk) checkParents(source int, table name, t *layout.Table, shard int, c change) error {
	if !w.needsParents || c.action != inserts && c.action != updates {
		return nil
	}
	all, err := w.get(key{source: source, kind: foreignKeysKind})
	if all == nil {
		return err
	}
	moves := t != nil && slices.ContainsFunc(t.Keys, c.assigns)
	for _, fk := range all.references[all.spell(table)] {
		if c.action == updates && !moves && !slices.ContainsFunc(fk.columns, c.assigns) {
			continue
		}
		parent, number := w.owner(source, fk.parent)
		shown, whole := w.shown(source, fk.parent), false
		if parent == nil {
			whole = source == 0 || fk.parent.database != w.database(source)
		} else if shown = parent.Name; number >= 0 {
			l := link{foreignKey: fk, child: t, parents: map[int]int{shard: number}}
			whole = parent.Broadcast || len(parent.Shards) == 1 || t != nil && l.pairsShards(parent)
		}
		if !whole {
			return w.refuse(fmt.Sprintf("have a foreign key (%s) that sees only the rows of %s beside it, and so may miss a parent", strings.Join(fk.columns, ", "), shown),
				"make "+shown+" a broadcast table, or drop the foreign key and check the parent in the program")
		}
	}
	return nil
}
