package fault

import "fmt"

// SettingsError reports two sources on which one statement would not mean the same.
type SettingsError struct {
	// Source differs from Reference, which comes earlier in the topology.
	Source, Reference string
	// Variable is the server variable, such as "time_zone".
	Variable string
	// Value is the variable's value on Source, and Want its value on Reference.
	Value, Want string
}

func (e *SettingsError) Error() string {
	return fmt.Sprintf("shardmysql: source %s has %s %q, but source %s has %q: give them one value, on the servers or in their DSNs",
		e.Source, e.Variable, e.Value, e.Reference, e.Want)
}
