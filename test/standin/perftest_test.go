package standin_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func newFabric(t testing.TB, options standin.Options) *standin.Fabric {
	t.Helper()
	options.Sanitize = os.Getenv("STANDIN_SANITIZE") != ""
	fabric, err := standin.New(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { fabric.Close() })
	return fabric
}

func waitFor(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Columns of perftest's result line.
const (
	medianMicroseconds = 4
	averageGbit        = 3
	millionsASecond    = 4
)

// perftest runs both ends of a command over loopback, and returns the numbers of the client's result line.
func perftest(t testing.TB, options standin.Options, command string) []float64 {
	t.Helper()
	if _, err := exec.LookPath("ib_read_lat"); err != nil && os.Getenv("CI") == "" {
		t.Skip("perftest is not installed")
	}
	fabric := newFabric(t, options)
	output, err := standin.Perftest(t.Context(), fabric.AddHost("client", standin.MLX5InfiniBand()), fabric.AddHost("server", standin.MLX5InfiniBand()),
		command)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(output) {
		var numbers []float64
		for field := range strings.FieldsSeq(line) {
			if number, err := strconv.ParseFloat(field, 64); err == nil {
				numbers = append(numbers, number)
			}
		}
		if len(numbers) >= 5 {
			return numbers
		}
	}
	t.Fatalf("no result in:\n%s", output)
	return nil
}

// Load only ever adds time. So the lower bounds are tight, short of perftest's own calibration of its
// clock, and the upper ones just tell a round trip from two.
func TestPerftestReadsTheSetLatency(t *testing.T) {
	const roundTrip = 40 * time.Millisecond
	for command, want := range map[string]time.Duration{
		"ib_read_lat -n 11": roundTrip,
		"ib_send_lat -n 11": roundTrip / 2,
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			got := perftest(t, standin.Options{RoundTrip: roundTrip}, command)[medianMicroseconds]
			if ratio := got / float64(want.Microseconds()); ratio < 0.98 || ratio > 1.45 {
				t.Errorf("median %v µs, want %v", got, want)
			}
		})
	}
}

func TestPerftestReadsTheSetRate(t *testing.T) {
	t.Parallel()
	// All 1000 messages are in flight at once, so a stall costs time only at the very end.
	got := perftest(t, standin.Options{Rate: standin.Gbit}, "ib_write_bw -n 1000 -t 1000 --report_gbits")[averageGbit]
	if got < 0.7 || got > 1.02 {
		t.Errorf("%v Gbit/s, want 1", got)
	}
}

// BenchmarkPerftest reports what perftest reads at the speeds of real hardware. Run it with -benchtime 1x.
func BenchmarkPerftest(b *testing.B) {
	fast := standin.Options{RoundTrip: 2 * time.Microsecond, Rate: 400 * standin.Gbit, TimingOnly: true}
	faster := fast
	faster.Rate = 800 * standin.Gbit
	for _, run := range []struct {
		name, command string
		options       standin.Options
		column        int
		unit          string
	}{
		{"read_lat", "ib_read_lat -n 20000", fast, medianMicroseconds, "µs"},
		{"send_lat", "ib_send_lat -n 20000", fast, medianMicroseconds, "µs/half"},
		{"write_lat", "ib_write_lat -n 20000", fast, medianMicroseconds, "µs/half"},
		{"write_bw_400", "ib_write_bw -n 20000 --report_gbits", fast, averageGbit, "Gbit/s"},
		{"write_bw_800", "ib_write_bw -n 20000 --report_gbits", faster, averageGbit, "Gbit/s"},
		{"read_bw_800", "ib_read_bw -n 20000 --report_gbits", faster, averageGbit, "Gbit/s"},
		{"message_rate", "ib_write_bw -s 8 -n 2000000", standin.Options{}, millionsASecond, "Mmsg/s"},
	} {
		b.Run(run.name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(perftest(b, run.options, run.command)[run.column], run.unit)
			}
		})
	}
}
