package shardmysql

import (
	"database/sql"
	"database/sql/driver"
)

func init() {
	sql.Register("shardmysql", shardDriver{})
}

type shardDriver struct {
	// connector is set in the driver that a sql.DB gives, for StatsOf.
	connector *Connector
}

var _ driver.DriverContext = shardDriver{}

// OpenConnector is what sql.Open calls. It checks the DSN and the topology,
// and connects to no server.
func (shardDriver) OpenConnector(name string) (driver.Connector, error) {
	config, err := ParseDSN(name)
	if err != nil {
		return nil, err
	}
	connector, err := NewConnector(config)
	if err != nil {
		return nil, err
	}
	return connector, nil
}

// Open serves wrappers that know nothing of connectors. The connection has
// pools of its own, which end with it. It cannot see what the program's other
// connections write, so it trusts no position.
func (d shardDriver) Open(name string) (driver.Conn, error) {
	config, err := ParseDSN(name)
	if err != nil {
		return nil, err
	}
	if config.Paging == PagingRecent {
		config.Paging = PagingExact
	}
	connector, err := NewConnector(config)
	if err != nil {
		return nil, err
	}
	c := connector.connect()
	c.ownsConnector = true
	return c, nil
}
