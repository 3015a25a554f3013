//go:build !cgo

package device

import (
	"context"
	"log/slog"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Manager has no devices in a build without cgo.
type Manager struct{}

// NewManager returns a Manager.
func NewManager(_ *slog.Logger, inventory *host.Inventory, _ *pairing.Book) *Manager {
	inventory.SetRails(nil)
	return &Manager{}
}

// Configure has nothing to set.
func (*Manager) Configure([]spec.Rail, []string) {}

// Close has nothing to close.
func (*Manager) Close() {}

// Ports says why there is none.
func (m *Manager) Ports(ctx context.Context) ([]spec.Port, error) {
	return nil, m.Check(ctx, spec.PortID{})
}

// Changed returns a channel that is never closed.
func (*Manager) Changed() <-chan struct{} { return nil }

// Dir knows no port.
func (*Manager) Dir(spec.PortID) string { return "" }

// Excluded knows no device.
func (*Manager) Excluded() []string { return nil }

// Check says why no port can be used.
func (*Manager) Check(context.Context, spec.PortID) *spec.Failure {
	return spec.Fail(spec.Unsupported, spec.SideLocal, "This build has no verbs, because it was made without cgo. Build it with CGO_ENABLED=1.")
}

// Note has no port to learn about.
func (*Manager) Note(string, spec.PortID, spec.PortID, bool) {}

// Survey has no port to learn about.
func (*Manager) Survey(spec.Host) {}

// Events knows no port.
func (*Manager) Events() map[spec.PortID]Events { return nil }
