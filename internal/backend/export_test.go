package backend

import "time"

// SetKillGrace and SetWaitTimeout let a test be patient where a limit is not to
// be reached, and brief where it is. Nothing may be running.
func (c *Cluster) SetKillGrace(d time.Duration)   { c.killGrace = d }
func (c *Cluster) SetWaitTimeout(d time.Duration) { c.options.WaitTimeout = d }

var SystemZone = systemZone
