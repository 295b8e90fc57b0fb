package schema

import "time"

// BePatient keeps a slow machine from passing for a source that does not answer.
func (c *Catalog) BePatient() {
	c.patience = patience{firstGrace: time.Minute, recheckGrace: time.Minute, recheck: time.Minute}
}

// SetRecheckGrace is for a test in which a source does not answer. No round may be running.
func (c *Catalog) SetRecheckGrace(d time.Duration) { c.patience.recheckGrace = d }
