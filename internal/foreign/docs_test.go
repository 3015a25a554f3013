package foreign_test

import (
	"os"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/foreign"
)

func TestTheManualListsEveryRule(t *testing.T) {
	page, err := os.ReadFile("../../docs/migrating.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range foreign.Tables() {
		if !strings.Contains(string(page), table) {
			t.Errorf("migrating.md must hold these rows:\n%s", table)
		}
	}
}
