// Package shardmysql is a database/sql driver for sharded MySQL.
package shardmysql
