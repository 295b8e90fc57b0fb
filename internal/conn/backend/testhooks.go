package backend

import "time"

// These let a test be patient where a limit is not to be reached, and brief
// where it is. Nothing may be running.

func (c *Cluster) BePatient() {
	const long = 2 * time.Minute
	c.timing = timing{drain: long, killGrace: long, kill: long, recheck: long, statementLife: long, laneTurn: defaultTiming.laneTurn}
}

func (c *Cluster) SetDrain(d time.Duration)         { c.timing.drain = d }
func (c *Cluster) SetKillGrace(d time.Duration)     { c.timing.killGrace = d }
func (c *Cluster) SetLaneTurn(d time.Duration)      { c.timing.laneTurn = d }
func (c *Cluster) SetStatementLife(d time.Duration) { c.timing.statementLife = d }
func (c *Cluster) SetWaitTimeout(d time.Duration)   { c.options.WaitTimeout = d }

// LaneTurnOver reports whether the lane's owner has had its time, and serves whoever that lets in.
func (c *Cluster) LaneTurnOver() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	over := time.Since(c.lane.used) >= c.timing.laneTurn
	c.dispatch()
	return over
}

// SystemZone names a zone as the sources are compared by it.
var SystemZone = systemZone
