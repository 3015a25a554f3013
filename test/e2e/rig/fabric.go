package rig

import (
	"fmt"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// Fabric returns a stand-in fabric that closes with the test.
func Fabric(t testing.TB, options standin.Options) *standin.Fabric {
	t.Helper()
	fabric, err := standin.New(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := fabric.Close(); err != nil {
			t.Error(err)
		}
	})
	return fabric
}

// AwaitReleased waits until no process of the host holds a verbs object or an open device.
func AwaitReleased(t testing.TB, host *standin.Host) {
	t.Helper()
	Eventually(t, func() (bool, string) {
		live := host.Live()
		return live == standin.Counts{}, fmt.Sprintf("still held: %+v", live)
	})
}
