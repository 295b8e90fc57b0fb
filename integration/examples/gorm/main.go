// Command gorm is a small GORM application on sharded tables. Only the call to
// mysql.New knows of the shards.
//
// Create two empty databases, and name them in the environment:
//
//	export SHOP_A='app:secret@tcp(db-a:3306)/shop?parseTime=true'
//	export SHOP_B='app:secret@tcp(db-b:3306)/shop?parseTime=true'
//	go run ./integration/examples/gorm file:integration/examples/gorm/shards.yaml
package main

import (
	"fmt"
	"log"
	"os"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	_ "github.com/shardmysql/shardmysql"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gorm DSN, such as file:examples/gorm/shards.yaml")
	}
	db, err := open("shardmysql", os.Args[1], false)
	if err == nil {
		err = tour(db, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func open(driver, dsn string, prepare bool) (*gorm.DB, error) {
	db, err := gorm.Open(mysql.New(mysql.Config{DriverName: driver, DSN: dsn}),
		&gorm.Config{TranslateError: true, PrepareStmt: prepare, Logger: logger.Discard})
	if err != nil {
		return nil, fmt.Errorf("connecting: %w", err)
	}
	return db, nil
}
