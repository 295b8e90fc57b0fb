// Package schema is the input of ent's generator.
package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema/field"
	"entgo.io/ent/schema/index"
)

// Order is a row of orders.
type Order struct{ ent.Schema }

// Fields implements ent.Interface.
func (Order) Fields() []ent.Field { return []ent.Field{field.Int("amount")} }

// Indexes implements ent.Interface.
func (Order) Indexes() []ent.Index { return []ent.Index{index.Fields("amount")} }
