//go:build lab && !dist

package packaging_test

import (
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// TestDeb packs the ordinary build. TestRelease runs the same checks on the release's own deb.
func TestDeb(t *testing.T) {
	deb := pack(t, product.Path(t), "1.0.0", "deb")
	checkService(t, lab.New(t, lab.Options{Systemd: true}), deb)
}
