package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// OptionError says what is wrong with one option.
type OptionError struct {
	Option  string // its name as it was given
	Unknown bool   // no option has that name
	Problem string
}

func (e *OptionError) Error() string {
	if e.Unknown {
		return e.Problem
	}
	return e.Option + ": " + e.Problem
}

func refuse(option, format string, args ...any) *OptionError {
	return &OptionError{Option: option, Problem: fmt.Sprintf(format, args...)}
}

// Parse reads options and checks each by itself. [Spec.Resolve] checks them against each other.
// Its error is an [*OptionError].
func Parse(values Values) (Spec, error) {
	var s Spec
	implied, isAlias := aliases[canonical(values["test"])]
	for _, name := range slices.Sorted(maps.Keys(values)) {
		o, text := lookup(name), values[name]
		if o == nil {
			names := optionNames()
			return Spec{}, &OptionError{Option: name, Unknown: true,
				Problem: fmt.Sprintf("unknown option %q%s: choose from %s", name, Suggest(name, names), join(names))}
		}
		if name == "test" && isAlias {
			continue
		}
		if why, ok := whyLeftOut(text); ok && (name == "test" || name == "transport") {
			return Spec{}, refuse(name, "%s is not supported, because %s: choose %s", text, why, o.Accepts())
		}
		if err := o.field.parse(&s, text); err != nil {
			return Spec{}, refuse(name, "%v", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(implied)) {
		o := lookup(name)
		if given, set := o.field.format(&s); set && given != implied[name] {
			return Spec{}, refuse(name, "%s contradicts the test %s, which means %s", given, values["test"], implied[name])
		}
		if err := o.field.parse(&s, implied[name]); err != nil {
			return Spec{}, refuse(name, "%v", err)
		}
	}
	return s, nil
}

// Values writes the options that are set. [Parse] reads them back.
func (s Spec) Values() Values {
	values := Values{}
	for i := range options {
		if text, set := options[i].field.format(&s); set {
			values[options[i].Name] = text
		}
	}
	return values
}

// PeerValues writes what a responder must know: the options that it acts on, where they differ from
// their defaults. A peer of an older release thus serves every probe that asks for nothing new.
func (s Spec) PeerValues() Values {
	values := s.Values()
	maps.DeleteFunc(values, func(name, text string) bool {
		o := lookup(name)
		return o.local || (!o.varying && text == o.Default) || (name == "gpu_registration" && !s.PeerGPU.Set)
	})
	return values
}

// Over returns base, with every option that s sets in place of base's.
func (s Spec) Over(base Spec) Spec {
	for i := range options {
		if _, set := options[i].field.format(&s); set {
			options[i].field.copy(&base, &s)
		}
	}
	return base
}

// Resolve completes s and checks it as a whole. It fills in the test and the transport, and takes from
// defaults each option that s lacks, where that applies and agrees with what s asks for.
// Its error is an [*OptionError].
func (s Spec) Resolve(defaults Spec) (Spec, error) {
	if err := s.fillKind(defaults); err != nil {
		return Spec{}, err
	}
	for i := range options {
		o := &options[i]
		if _, set := o.field.format(&s); set && !o.Applies(s.Test, s.Transport) {
			return Spec{}, refuse(o.Name, "it does not apply to %s over %s, only to %s", s.Test, s.Transport, o.AppliesTo())
		}
	}
	for i := range options {
		o := &options[i]
		_, set := o.field.format(&s)
		if _, offered := o.field.format(&defaults); set || !offered || !o.Applies(s.Test, s.Transport) {
			continue
		}
		with := s
		o.field.copy(&with, &defaults)
		if with.conflict() == nil {
			s = with
		}
	}
	if err := s.conflict(); err != nil {
		return Spec{}, err
	}
	return s, nil
}

func (s *Spec) fillKind(defaults Spec) error {
	if s.Test == "" && (s.Transport == "" || defaults.Test.runsOver(s.Transport)) {
		s.Test = defaults.Test
	}
	if s.Transport == "" && (s.Test == "" || s.Test.runsOver(defaults.Transport)) {
		s.Transport = defaults.Transport
	}
	if s.Test == "" {
		s.Test = SendLat
		if s.Transport == "" || s.Transport == RC {
			s.Test = ReadLat
		}
	}
	transports := s.Test.Transports()
	if transports == nil {
		return refuse("test", "%q is unknown: choose %s", s.Test, join(Tests()))
	}
	if s.Transport == "" {
		s.Transport = transports[0]
	}
	if !s.Test.runsOver(s.Transport) {
		return refuse("transport", "%s does not run over %s: choose %s", s.Test, s.Transport, join(transports))
	}
	return nil
}

// conflict finds options that are each valid, and cannot hold together.
func (s Spec) conflict() error {
	const largestMTU = 4 * KiB
	window := min(s.Depth.Or(1<<30), s.RxDepth.Or(1<<30))
	switch {
	case s.Duration.Set && s.Timeout.Set && s.Duration.Value >= s.Timeout.Value:
		return refuse("duration", "%s does not fit in the timeout of %s", s.Duration.Value, s.Timeout.Value)
	case s.Transport == UD && s.Size.Value > s.MTU.Or(largestMTU):
		return refuse("size", "a UD message must fit one MTU, which is at most %s here", s.MTU.Or(largestMTU))
	case s.Transport == RDSSocket && s.Size.Value > MiB:
		return refuse("size", "RDS carries at most 1MiB in a message or transfer")
	case s.RDMASize.Value*Size(s.RDMAVectors.Or(1)) > MiB:
		return refuse("rdma_vectors", "%d vectors of %s exceed the kernel's limit of 1MiB for one transfer", s.RDMAVectors.Value, s.RDMASize.Value)
	case s.CongestType.Set && s.RDMACM.Value:
		return refuse("congest_type", "it cannot be combined with rdma_cm")
	case s.PKey.Set && (s.RDMACM.Value || s.Multicast.Value):
		return refuse("pkey", "with rdma_cm or multicast, the partition follows from the IP address")
	case s.Multicast.Value && (s.Bidirectional.Value || s.QPs.Value > 1):
		return refuse("multicast", "it runs in one direction, on one QP")
	case s.Reversed.Value && (s.Bidirectional.Value || s.Multicast.Value):
		return refuse("reversed", "it cannot be combined with bidirectional or multicast")
	case s.PostList.Value > window:
		return refuse("post_list", "%d is more than the %d messages that depth and rx_depth allow in flight", s.PostList.Value, window)
	case s.CQModeration.Value > window:
		return refuse("cq_moderation", "%d is more than the %d messages that depth and rx_depth allow in flight", s.CQModeration.Value, window)
	case (s.Domain.Set || s.PeerDomain.Set) && s.Endpoint.Value != EndpointRDM:
		return refuse(map[bool]string{true: "domain", false: "peer_domain"}[s.Domain.Set], "it needs an endpoint of rdm")
	case s.Endpoint.Value == EndpointRDM && !s.Tagged.Or(true):
		return refuse("tagged", "an endpoint of rdm always uses tagged messages")
	case s.PeerCPU.Set && s.Passive():
		return refuse("peer_cpu", "the peer's adapter answers %s without its processor, so there is no thread to pin", s.Test)
	}
	return cmp.Or(s.rdsConflict(), s.gpuConflict())
}
