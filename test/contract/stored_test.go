package contract_test

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/cablemap"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/inventory"
	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/internal/subnet"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// The files under testdata/stored are in the formats of the second release. Every later one must open them whole.
func stored(name string) string { return filepath.Join("testdata", "stored", name) }

// opensWhole wants every value of a JSON file in what read makes of it.
func opensWhole[File any](t *testing.T, name string, read func(path string) (File, error)) {
	t.Helper()
	file, err := read(stored(name))
	must(t, err)
	written, err := json.Marshal(file)
	must(t, err)
	kept := leaves(written)
	for field, value := range leaves(fixture(t, "stored/"+name)) {
		rig.Equal(t, name+": "+field, kept[field], value)
	}
}

func TestStoredJSONFilesOpenWhole(t *testing.T) {
	opensWhole(t, "inventory-v1.json", inventory.Read)
	opensWhole(t, "subnet-v1.json", subnet.Read)
	period, err := maintenance.Read(stored("maintenance-v1.json"))
	must(t, err)
	rig.Equal(t, "the maintenance", period.Since.Format(time.RFC3339)+" "+period.Until.Format(time.RFC3339), "2027-01-04T09:00:00Z 2027-01-04T09:10:00Z")
}

func TestStoredCSVFilesOpenWhole(t *testing.T) {
	rows, err := cablemap.Read([]string{stored("cables.csv")}, "gpu003", true)
	must(t, err)
	cable := fabric.DeclaredCable{Switch: "leaf1", SwitchPort: "Ethernet1/17", Cable: "A-0417"}
	if len(rows) != 1 || rows[0].Device != "mlx5_0" || rows[0].Port != 2 || rows[0].DeclaredCable != cable {
		t.Errorf("the rows of gpu003 are %+v", rows)
	}
	routers := cablemap.Routers{}
	must(t, routers.Read(stored("routers.csv")))
	if diff := cmp.Diff(cablemap.Routers{"198.18.0.1": {Switch: "leaf1", Port: "swp49"}}, routers); diff != "" {
		t.Error(diff)
	}
}
