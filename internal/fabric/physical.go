package fabric

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// ErrorCounter names a count of errors, whichever driver keeps it.
type ErrorCounter string

// The counters of a port and its adapter, and then those of an InfiniBand switch port.
const (
	UncorrectableBlocks ErrorCounter = "fec_uncorrectable_blocks"
	CRCErrors           ErrorCounter = "crc_errors"
	SymbolErrors        ErrorCounter = "symbol_errors"
	ReceiveErrors       ErrorCounter = "receive_errors"
	LinkRecoveries      ErrorCounter = "link_recoveries"
	LinkDowns           ErrorCounter = "link_downs"
	ReceiveDiscards     ErrorCounter = "receive_discards"
	TransmitDiscards    ErrorCounter = "transmit_discards"
	PCIeCorrectable     ErrorCounter = "pcie_correctable_errors"
	PCIeNonFatal        ErrorCounter = "pcie_nonfatal_errors"
	PCIeFatal           ErrorCounter = "pcie_fatal_errors"

	SwitchSymbolErrors     ErrorCounter = "switch_symbol_errors"
	SwitchReceiveErrors    ErrorCounter = "switch_receive_errors"
	SwitchLinkRecoveries   ErrorCounter = "switch_link_recoveries"
	SwitchLinkDowns        ErrorCounter = "switch_link_downs"
	SwitchIntegrityErrors  ErrorCounter = "switch_link_integrity_errors"
	SwitchBufferOverruns   ErrorCounter = "switch_buffer_overruns"
	SwitchTransmitDiscards ErrorCounter = "switch_transmit_discards"
)

// ErrorCounters lists them all, those that say most about a cable first. It must not be changed.
var ErrorCounters = []ErrorCounter{
	UncorrectableBlocks, CRCErrors, SymbolErrors, ReceiveErrors, SwitchSymbolErrors, SwitchReceiveErrors, SwitchIntegrityErrors,
	LinkRecoveries, SwitchLinkRecoveries, LinkDowns, SwitchLinkDowns,
	PCIeFatal, PCIeNonFatal, PCIeCorrectable, ReceiveDiscards, TransmitDiscards, SwitchBufferOverruns, SwitchTransmitDiscards,
}

// signalErrors are the counters that only a bad signal raises.
var signalErrors = ErrorCounters[:slices.Index(ErrorCounters, LinkDowns)]

// AtSwitch reports whether the counter is the switch port's.
func (c ErrorCounter) AtSwitch() bool { return strings.HasPrefix(string(c), "switch_") }

// Errors has some counters' values, or how much they rose. A map that has been passed on is never changed.
type Errors map[ErrorCounter]float64

// ShowBadSignal reports whether a counter has risen that only a bad signal raises.
func (e Errors) ShowBadSignal() bool {
	return slices.ContainsFunc(signalErrors, func(c ErrorCounter) bool { return e[c] > 0 })
}

// Since returns how much each counter has risen since an earlier reading. One that is new, or was reset, has not.
func (e Errors) Since(earlier Errors) Errors {
	risen := Errors{}
	for counter, value := range e {
		if before, known := earlier[counter]; known && value > before {
			risen[counter] = value - before
		}
	}
	return risen
}

func (e Errors) plus(other Errors) Errors {
	sum := make(Errors, len(e)+len(other))
	maps.Copy(sum, e)
	for counter, n := range other {
		sum[counter] += n
	}
	return sum
}

// Physical is what a host tells of a port's physical layer and settings. A field is zero where it does not tell.
type Physical struct {
	GUID     string   `json:"guid,omitempty"`
	LID      int      `json:"lid,omitempty"`
	Settings Settings `json:"settings,omitzero"`

	FEC             string   `json:"fec,omitempty"`
	CorrectedBlocks *float64 `json:"fec_corrected_blocks,omitempty"`
	CorrectedBits   *float64 `json:"fec_corrected_bits,omitempty"`
	// Totals counts from the start of the driver.
	Totals Errors `json:"error_totals,omitempty"`

	// Temperature is the module's, as the adapter reads it.
	Temperature *float64 `json:"module_temperature_celsius,omitempty"`
}

// LinkReading is one reading of a port's Physical, with what is needed to judge it.
type LinkReading struct {
	Physical
	Up   bool
	Rate float64 // bytes per second
	// Netdevs names the interfaces whose counters were added up.
	Netdevs    string
	PCIAddress string
	// DownReason is the driver's, such as no_cable.
	DownReason       string
	TemperatureLimit float64

	PCIe           PCIe
	Sent, Received spec.Opt[float64] // bytes
}

// PCIe is an adapter's link to its host.
type PCIe struct {
	// Speed and BestSpeed are transfers per second on each lane. The best is the lower of the adapter's and its slot's.
	Speed, BestSpeed float64
	Lanes            int
}

// Settings are those that should be equal on like ports, as text that can be compared.
type Settings struct {
	Model    string `json:"model,omitempty"`
	Firmware string `json:"firmware,omitempty"`
	MTU      int    `json:"mtu,omitempty"`
	PFC      string `json:"pfc,omitempty"`
	DSCP     string `json:"dscp,omitempty"`
}

// Sign is a way in which a link shows that it is degrading.
type Sign string

// The signs.
const (
	ErrorsRecur       Sign = "errors_recur"
	BitErrorRateHigh  Sign = "bit_error_rate_high"
	ReceivePowerLow   Sign = "receive_power_low"
	ReceivePowerHigh  Sign = "receive_power_high"
	TransmitPowerLow  Sign = "transmit_power_low"
	TransmitPowerHigh Sign = "transmit_power_high"
	ModuleHot         Sign = "module_hot"
	ModuleCold        Sign = "module_cold"
	PCIeSlow          Sign = "pcie_slow"
)

// Warning is a sign with its figure, in watts, degrees Celsius, transfers per second, or as a ratio or a count.
type Warning struct {
	Sign    Sign         `json:"sign"`
	Counter ErrorCounter `json:"counter,omitempty"`
	Netdev  string       `json:"netdev,omitempty"`
	Lane    int          `json:"lane,omitempty"`
	Value   float64      `json:"value"`
	Limit   float64      `json:"limit,omitempty"`
}

// Clues are the physical evidence about a port.
type Clues struct {
	// Errors says how much each counter rose during a fault.
	Errors     Errors    `json:"errors,omitempty"`
	Warnings   []Warning `json:"warnings,omitempty"`
	DownReason string    `json:"down_reason,omitempty"`
}

// FailAcceptance reports whether a new link should be refused for these: a counter of a bad signal or of a lost link has risen, or it is degrading.
func (c Clues) FailAcceptance() bool {
	return c.Errors.ShowBadSignal() || c.Errors[LinkDowns]+c.Errors[PCIeFatal]+c.Errors[PCIeNonFatal] > 0 || len(c.Warnings) > 0
}

const (
	// DefaultMaxBitErrorRate is the rate of bit errors before correction over which a link counts as degrading.
	DefaultMaxBitErrorRate = 1e-7
	// ErrorMemory is the time in which errors must recur.
	ErrorMemory = 15 * time.Minute
	// recurrences is the number of minutes that must have had errors, or of readings in a row that must be bad. One burst is no trend.
	recurrences = 3
)

// rise is what some counters gained between two readings.
type rise struct {
	Span
	errors Errors
	// number counts a link's rises from 1.
	number int
	// retrained says that the link went down or came up meanwhile, which causes errors on a sound cable too.
	retrained bool
}

// errorLog turns readings of counters into their recent rises.
type errorLog struct {
	values Errors
	readAt time.Time
}

// next takes a reading.
func (l *errorLog) next(values Errors, at time.Time) rise {
	r := rise{Span: Span{l.readAt, at}, errors: values.Since(l.values)}
	r.retrained = r.errors[LinkDowns] > 0 || r.errors[SwitchLinkDowns] > 0
	l.values, l.readAt = values, at
	return r
}

// recurring returns a warning for each sign of a bad signal that came in several minutes of the memory.
func recurring(rises []rise, now time.Time) (found []Warning) {
	for _, counter := range signalErrors {
		var total float64
		var minutes int
		var counted time.Time
		for _, r := range rises {
			if r.errors[counter] == 0 || r.retrained || now.Sub(r.To) > ErrorMemory {
				continue
			}
			total += r.errors[counter]
			if r.To.Sub(counted) >= time.Minute {
				minutes, counted = minutes+1, r.To
			}
		}
		if minutes >= recurrences {
			found = append(found, Warning{Sign: ErrorsRecur, Counter: counter, Value: total})
		}
	}
	return found
}

// bitErrorMeter estimates the bit error rate for each minute, as the bits that FEC corrected over those that the link carried.
type bitErrorMeter struct {
	corrected float64
	since     time.Time
	// recent has the last few estimates, the latest last.
	recent []float64
}

func (b *bitErrorMeter) read(p LinkReading, retrained bool, now time.Time) {
	switch elapsed := now.Sub(b.since); {
	case !p.Up || p.Rate == 0 || p.CorrectedBits == nil:
		*b = bitErrorMeter{}
	case b.since.IsZero() || retrained || *p.CorrectedBits < b.corrected:
		*b = bitErrorMeter{corrected: *p.CorrectedBits, since: now}
	case elapsed >= time.Minute:
		b.recent = append(b.recent, (*p.CorrectedBits-b.corrected)/(8*p.Rate*elapsed.Seconds()))
		b.recent = b.recent[max(0, len(b.recent)-recurrences):]
		b.corrected, b.since = *p.CorrectedBits, now
	}
}

func (b *bitErrorMeter) estimate() *float64 {
	if len(b.recent) == 0 {
		return nil
	}
	return new(b.recent[len(b.recent)-1])
}

func (b *bitErrorMeter) staysOver(limit float64) bool {
	return len(b.recent) == recurrences && slices.Min(b.recent) > limit
}

// pcieWatch finds a PCIe link that stays slow under load. An idle one may slow down to save power.
type pcieWatch struct{ slowReadings int }

// read takes the bytes per second of the busier direction. A link that was found slow stays so until its speed is back.
func (w *pcieWatch) read(p LinkReading, traffic float64) {
	// A very slow link cannot carry even a fifth of the port's rate, so the load is measured against the lower of the two.
	capacity := p.PCIe.Speed * float64(p.PCIe.Lanes) / 8
	if p.Rate > 0 {
		capacity = min(capacity, p.Rate)
	}
	switch {
	case p.PCIe.Speed == 0 || p.PCIe.Speed >= p.PCIe.BestSpeed:
		w.slowReadings = 0
	case w.slow():
	case capacity > 0 && traffic >= busyLoad*capacity:
		w.slowReadings++
	default:
		w.slowReadings = 0
	}
}

func (w *pcieWatch) slow() bool { return w.slowReadings >= recurrences }
