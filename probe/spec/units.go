package spec

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Size is a number of bytes.
type Size int64

// Binary multiples of a byte.
const (
	KiB Size = 1 << 10
	MiB Size = 1 << 20
	GiB Size = 1 << 30
)

var quantity = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?|\.[0-9]+)\s*([A-Za-z/%]*)$`)

// splitQuantity parts a non-negative number from its unit.
func splitQuantity(text string) (number float64, digits, unit string, ok bool) {
	m := quantity.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return 0, "", "", false
	}
	number, err := strconv.ParseFloat(m[1], 64)
	return number, m[1], m[2], err == nil
}

// ParseSize reads 65536, 64k or 64KiB. It refuses 64KB, which people use for two different sizes.
func ParseSize(text string) (Size, error) {
	number, digits, unit, ok := splitQuantity(text)
	scale := Size(0)
	switch unit = strings.ToLower(unit); unit {
	case "", "b":
		scale = 1
	case "k", "ki", "kib":
		scale = KiB
	case "m", "mi", "mib":
		scale = MiB
	case "g", "gi", "gib":
		scale = GiB
	case "kb", "mb", "gb":
		return 0, fmt.Errorf("%q is ambiguous: write %s%siB or %.0f", text, digits, strings.ToUpper(unit[:1]), number*decimalPrefixes[unit[:1]])
	}
	bytes := number * float64(scale)
	if !ok || scale == 0 || bytes != math.Trunc(bytes) || bytes > 1<<50 {
		return 0, fmt.Errorf("%q is not a size: write whole bytes, such as 65536, 64KiB or 1MiB", text)
	}
	return Size(bytes), nil
}

// String uses the largest binary unit that keeps the number whole.
func (s Size) String() string {
	switch {
	case s == 0 || s%KiB != 0:
		return fmt.Sprintf("%dB", int64(s))
	case s%MiB != 0:
		return fmt.Sprintf("%dKiB", s/KiB)
	case s%GiB != 0:
		return fmt.Sprintf("%dMiB", s/MiB)
	}
	return fmt.Sprintf("%dGiB", s/GiB)
}

// Rate is a bandwidth: either absolute, or a share of the link's rate. The other field is 0.
type Rate struct {
	BytesPerSecond float64
	Share          float64
}

var decimalPrefixes = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}

var rateUnit = regexp.MustCompile(`^(?i:([kmgt]?)(i?)(?:(bits?|b)(?:/s|/sec|ps)|(bit)))$`)

// ParseRate reads 385Gbit/s, 385Gbps, 48GB/s, 6MiB/s or 90%.
func ParseRate(text string) (Rate, error) {
	number, digits, unit, ok := splitQuantity(text)
	if !ok || number <= 0 || number > 1e15 {
		return Rate{}, fmt.Errorf("%q is not a rate above 0: write 385Gbit/s, 48GB/s or 90%%", text)
	}
	if unit == "%" {
		if number > 100 {
			return Rate{}, fmt.Errorf("%q is more than the whole link", text)
		}
		return Rate{Share: number / 100}, nil
	}
	m := rateUnit.FindStringSubmatch(unit)
	if m == nil {
		prefix := "G"
		if unit != "" && decimalPrefixes[strings.ToLower(unit[:1])] > 0 {
			prefix = strings.ToUpper(unit[:1])
		}
		return Rate{}, fmt.Errorf("%q is ambiguous: write %s%sbit/s for bits or %[2]s%[3]sB/s for bytes, or a share of the link such as 90%%", text, digits, prefix)
	}
	scale := decimalPrefixes[strings.ToLower(m[1])]
	if m[2] != "" {
		scale = math.Pow(1024, math.Round(math.Log10(scale)/3))
	}
	if m[3] != "B" {
		scale /= 8
	}
	return Rate{BytesPerSecond: number * scale}, nil
}

// String writes an absolute rate in bits, as links are sold.
func (r Rate) String() string {
	if r.Share > 0 {
		return formatShare(r.Share)
	}
	bits, unit := inBits(r.BytesPerSecond)
	return strconv.FormatFloat(bits, 'f', -1, 32) + unit
}

func inBits(bytesPerSecond float64) (bits float64, unit string) {
	bits, unit = bytesPerSecond*8, "bit/s"
	for _, larger := range []string{"kbit/s", "Mbit/s", "Gbit/s"} {
		if bits >= 1000 {
			bits, unit = bits/1000, larger
		}
	}
	return bits, unit
}

// roundedRate writes a rate for a message, to at most four digits.
func roundedRate(bytesPerSecond float64) string {
	bits, unit := inBits(bytesPerSecond)
	return fmt.Sprintf("%.4g %s", bits, unit)
}

// roundedTime cuts a measured time to at most four digits, for a message.
func roundedTime(d time.Duration) time.Duration {
	step := time.Nanosecond
	for d/step >= 10000 {
		step *= 10
	}
	return d.Round(step)
}

// ParseShare reads a part of a whole, as 0.01 or 1%.
func ParseShare(text string) (float64, error) {
	number, _, unit, ok := splitQuantity(text)
	if unit == "%" {
		number, unit = number/100, ""
	}
	if !ok || unit != "" || number > 1 {
		return 0, fmt.Errorf("%q is not a share: write 0 to 1, or 0%% to 100%%", text)
	}
	return number, nil
}

func formatShare(share float64) string { return strconv.FormatFloat(share*100, 'f', -1, 32) + "%" }

// ParseDuration reads a time with its unit, such as 10us, 100ms or 1m30s.
func ParseDuration(text string) (time.Duration, error) {
	if number, digits, unit, ok := splitQuantity(text); ok && unit == "" && number != 0 {
		return 0, fmt.Errorf("%q has no unit: write %sus, %[2]sms, %[2]ss or %[2]sm", text, digits)
	}
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a time: write it with a unit, such as 10us, 100ms, 5s or 10m", text)
	}
	return d, nil
}

// ParseBool reads true, yes, on and 1, or their opposites, in any case.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}
