package backend

import "time"

// These let a test be patient where a limit is not to be reached, and brief
// where it is. Nothing may be running.

func (c *Cluster) BePatient() {
	const long = 2 * time.Minute
	c.timing = timing{drain: long, killGrace: long, kill: long, recheck: long, statementLife: long}
}

func (c *Cluster) SetDrain(d time.Duration)         { c.timing.drain = d }
func (c *Cluster) SetKillGrace(d time.Duration)     { c.timing.killGrace = d }
func (c *Cluster) SetStatementLife(d time.Duration) { c.timing.statementLife = d }
func (c *Cluster) SetWaitTimeout(d time.Duration)   { c.options.WaitTimeout = d }

// SystemZone names a zone as the sources are compared by it.
var SystemZone = systemZone
