package backend

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHostZonesAreKnownByTheirOffsets(t *testing.T) {
	require.Equal(t, "UTC", systemZone("UTC", 0, 0))
	require.Equal(t, "SYSTEM (+08:00 in January, +08:00 in July)", systemZone("UTC", 480, 480), "TZ=UTC-8")
	require.Equal(t, systemZone("CET", 60, 120), systemZone("CEST", 60, 120))
	require.Equal(t, "SYSTEM (-06:00 in January, -05:00 in July)", systemZone("CST", -360, -300))
}
