// Pager prints one deep page of the orders that shards.yaml describes. It is
// the README's example.
package main

import (
	"database/sql"
	"fmt"
	"log"

	_ "github.com/shardmysql/shardmysql"
)

func main() {
	if err := printPage(); err != nil {
		log.Fatal(err)
	}
}

func printPage() error {
	db, err := sql.Open("shardmysql", "file:shards.yaml")
	if err != nil {
		return err
	}
	defer db.Close()

	rows, err := db.Query("SELECT id, amount FROM orders ORDER BY created_at DESC LIMIT ? OFFSET ?", 100, 9900)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id, amount string
		if err := rows.Scan(&id, &amount); err != nil {
			return err
		}
		fmt.Println(id, amount)
	}
	return rows.Err()
}
