package sysfs

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

func unexpected(text, want string) error {
	return fmt.Errorf("content %.40q is not %s", text, want)
}

func parseCounter(text string) (uint64, error) {
	// Older kernels write "N/A (no PMA)" for a port without a management agent.
	if strings.HasPrefix(text, "N/A") {
		return 0, errors.ErrUnsupported
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, unexpected(text, "a whole number")
	}
	return n, nil
}

// parseState reads the number of "4: ACTIVE". The names have changed between kernels.
func parseState[T ~uint8](text string) (T, error) {
	number, _, _ := strings.Cut(text, ":")
	n, err := strconv.ParseUint(strings.TrimSpace(number), 10, 8)
	if err != nil {
		return 0, unexpected(text, "a numbered state")
	}
	return T(n), nil
}

// parseRate turns "2.5 Gb/sec (1X SDR)" into bytes per second.
func parseRate(text string) (float64, error) {
	gigabits, ok := quantity(text, "Gb/sec")
	if !ok {
		return 0, unexpected(text, "a rate in Gb/sec")
	}
	return gigabits * 1e9 / 8, nil
}

// quantity reads the plain decimal number before a unit: no sign, exponent, NaN or infinity.
func quantity(text, unit string) (float64, bool) {
	number, _, found := strings.Cut(text, unit)
	number = strings.TrimSpace(number)
	if !found || len(number) > 12 || strings.Trim(number, "0123456789.") != "" || strings.ContainsAny(number, "eExX_") {
		return 0, false
	}
	n, err := strconv.ParseFloat(number, 64)
	return n, err == nil
}

// positive gives 0 for anything but a number above 0.
func positive(text string) int {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0
	}
	return max(int(n), 0)
}

// numbered keeps the names that are numbers in their plain spelling, so that none comes twice.
func numbered(names []string) []int {
	var numbers []int
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil && n >= 0 && strconv.Itoa(n) == name {
			numbers = append(numbers, n)
		}
	}
	return numbers
}
