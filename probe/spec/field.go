package spec

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// field ties an option to its place in a Spec and to its written form.
type field struct {
	accepts string // the valid values, in words
	parse   func(s *Spec, text string) error
	format  func(s *Spec) (text string, set bool)
	copy    func(to, from *Spec)
}

// syntax is the written form of one type of value.
type syntax[T comparable] struct {
	accepts string
	parse   func(string) (T, error)
	format  func(T) string
}

func (x syntax[T]) at(place func(*Spec) *Opt[T]) field {
	return field{
		accepts: x.accepts,
		parse: func(s *Spec, text string) error {
			v, err := x.parse(strings.TrimSpace(text))
			*place(s) = Opt[T]{Value: v, Set: err == nil}
			return err
		},
		format: func(s *Spec) (string, bool) {
			if o := place(s); o.Set {
				return x.format(o.Value), true
			}
			return "", false
		},
		copy: func(to, from *Spec) { *place(to) = *place(from) },
	}
}

// where narrows x to the values that check accepts.
func (x syntax[T]) where(accepts string, check func(T) error) syntax[T] {
	parse := x.parse
	x.accepts = accepts
	x.parse = func(text string) (T, error) {
		v, err := parse(text)
		if err == nil {
			err = check(v)
		}
		return v, err
	}
	return x
}

func between[T ~int | ~int64](x syntax[T], low, high T) syntax[T] {
	accepts := x.format(low) + " to " + x.format(high)
	return x.where(accepts, func(v T) error {
		if v < low || v > high {
			return fmt.Errorf("%s is out of range: choose %s", x.format(v), accepts)
		}
		return nil
	})
}

func among[T comparable](x syntax[T], values ...T) syntax[T] {
	names := make([]string, len(values))
	for i, v := range values {
		names[i] = x.format(v)
	}
	return x.where(join(names), func(v T) error {
		if !slices.Contains(values, v) {
			return fmt.Errorf("%s is not possible: choose %s", x.format(v), join(names))
		}
		return nil
	})
}

const acceptsBool = "true or false"

var (
	anyInteger = syntax[int]{parse: parseInteger, format: strconv.Itoa}
	anySize    = syntax[Size]{parse: ParseSize, format: Size.String}
	anyTime    = syntax[time.Duration]{parse: ParseDuration, format: time.Duration.String}
	rate       = syntax[Rate]{"a rate such as 385Gbit/s, or a share of the link such as 90%", ParseRate, Rate.String}
	share      = syntax[float64]{"0 to 1, or 0% to 100%", ParseShare, formatShare}
	boolean    = syntax[bool]{acceptsBool, ParseBool, strconv.FormatBool}
	address    = syntax[netip.Addr]{"an IPv4 or IPv6 address", parseAddress, netip.Addr.String}
	identifier = syntax[string]{"a name", parseIdentifier, func(s string) string { return s }}
)

func integer(low, high int) syntax[int] { return between(anyInteger, low, high) }

func size(low, high Size) syntax[Size] { return between(anySize, low, high) }

func span(low, high time.Duration) syntax[time.Duration] { return between(anyTime, low, high) }

// parseInteger takes decimal or 0x hexadecimal. A leading zero does not make it octal.
func parseInteger(text string) (int, error) {
	digits, base := text, 10
	if hex, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseInt(digits, base, 0)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return int(n), nil
}

func parseAddress(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if addr = addr.Unmap(); err != nil || addr.IsUnspecified() || addr.IsMulticast() {
		return netip.Addr{}, fmt.Errorf("%q is not the IP address of a host", text)
	}
	return addr, nil
}

var identifierPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:;-]{0,63}$`)

func parseIdentifier(text string) (string, error) {
	if !identifierPattern.MatchString(text) {
		return "", fmt.Errorf("%q is not a name: use up to 64 letters, digits and _ . : ; -", text)
	}
	return text, nil
}

func choice[T ~string](values ...T) syntax[T] {
	return syntax[T]{
		accepts: join(values),
		format:  func(v T) string { return string(v) },
		parse: func(text string) (T, error) {
			for _, v := range values {
				if strings.EqualFold(string(v), strings.ReplaceAll(text, "-", "_")) {
					return v, nil
				}
			}
			return "", fmt.Errorf("%q is unknown%s: choose %s", text, Suggest(text, values), join(values))
		},
	}
}

// bare makes a field of a string that is empty until it is set.
func bare[T ~string](x syntax[T], place func(*Spec) *T) field {
	return field{
		accepts: x.accepts,
		parse: func(s *Spec, text string) (err error) {
			*place(s), err = x.parse(strings.TrimSpace(text))
			return err
		},
		format: func(s *Spec) (string, bool) { return string(*place(s)), *place(s) != "" },
		copy:   func(to, from *Spec) { *place(to) = *place(from) },
	}
}
