package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The origin goes into a checkpoint's hash, which internal/export holds to version 1.
func TestOriginKeepsItsForm(t *testing.T) {
	db, origin, err := (&tool{dsn: "source=app@tcp(db-a)/shop?time_zone=%27UTC%27 source=app@tcp(db-b:3307)/shop_b"}).openForText()
	require.NoError(t, err)
	require.NoError(t, db.Close())
	assert.Equal(t, "db-a:3306/shop?'UTC' db-b:3307/shop_b? ", origin)
}
