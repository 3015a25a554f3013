package input_test

import (
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/short"
)

func TestMain(m *testing.M) { short.Main(m) }
