package main

import _ "github.com/shardmysql/shardmysql/noglogflags"
