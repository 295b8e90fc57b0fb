// Package ent is what ent generates for the schema beside it.
package ent

// The tests use neither hooks nor the helpers that the generator adds.
//go:generate env GOWORK=off go run -mod=mod entgo.io/ent/cmd/ent generate ./schema
//go:generate rm -r enttest hook runtime
