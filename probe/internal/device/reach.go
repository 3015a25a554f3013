//go:build cgo

package device

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// trialTimeout bounds one trial with its calls. It goes on when its probe has stopped waiting, so that the next one knows.
	trialTimeout = 5 * time.Second
	trialsAtOnce = 16
	// mostRounds is far more than a choice takes, unless the ports keep changing.
	mostRounds = 16
)

// Trier sends a few pings over a binding, and reports whether any arrived.
type Trier func(ctx context.Context, target spec.Target, s spec.Spec, b Binding) (arrived bool, err error)

// SetTrier is called once, before any probe.
func (m *Manager) SetTrier(try Trier) { m.try = try }

// Reach chooses the path to a peer, and binds this end of it. Where the choice is a guess, it first tries that.
// With an error, the Path holds what was chosen before it.
func (m *Manager) Reach(ctx context.Context, s spec.Spec, peer spec.Host, how Asking) (Path, Binding, error) {
	trying, cancel := context.WithCancel(ctx)
	if deadline, limited := ctx.Deadline(); limited {
		cancel()
		trying, cancel = context.WithTimeout(ctx, time.Until(deadline)*2/3)
	}
	defer cancel()
	for round := 1; ; round++ {
		ports, err := m.Ports(ctx)
		if err != nil {
			return Path{}, Binding{}, err
		}
		path, trials, err := Choose(m.book, s, ports, peer, how)
		m.annotate()
		if err != nil {
			return path, Binding{}, err
		}
		if trials == nil {
			binding, err := m.Bind(ctx, path.Link)
			binding.Guessed = path.Guessed
			return path, binding, err
		}
		failure := failures.From(m.runTrials(trying, s, peer.Name, how.Target, path, trials))
		// The probe itself says best what is wrong with its guess. A schedule can wait for trouble that passes.
		if failure != nil && how.Scheduled && passes(failure) {
			return Path{Local: path.Local}, Binding{}, failure
		}
		how.NoTrials = failure != nil || round == mostRounds
	}
}

// passes holds for a failure that says nothing about the two ports.
func passes(f *spec.Failure) bool {
	return !f.Reason.FabricFault() && f.Reason != spec.Unsupported && f.Reason != spec.NoDevice
}

// runTrials returns the error that left one of them undecided. guess is the asker's own pair.
func (m *Manager) runTrials(ctx context.Context, s spec.Spec, peer string, target spec.Target, guess Path, trials []pairing.Pair) error {
	var group errgroup.Group
	group.SetLimit(trialsAtOnce)
	for _, pair := range trials {
		group.Go(func() error {
			if ctx.Err() != nil {
				return stillTrying()
			}
			var err error
			// A port's modules all ask at once, and so do the ports of a host.
			select {
			case result := <-m.trials.DoChan(fmt.Sprint(target, pair.Own.PortID, pair.Other.PortID), func() (any, error) {
				return nil, m.runTrial(s, peer, target, pair)
			}):
				err = result.Err
			case <-ctx.Done():
				return stillTrying()
			}
			// Any other pair that cannot even be tried is no partner.
			own := pair.Own.PortID == guess.Local.PortID && pair.Other.PortID == guess.Peer.PortID
			if err != nil && !own && !passes(failures.From(err)) {
				m.Note(peer, pair.Own.PortID, pair.Other.PortID, false)
				return nil
			}
			return err
		})
	}
	return group.Wait()
}

func stillTrying() error {
	return spec.Fail(spec.Busy, spec.SideLocal, "The exporter is still finding out which of the peer's ports this port reaches.")
}

func (m *Manager) runTrial(s spec.Spec, peer string, target spec.Target, pair pairing.Pair) error {
	ctx, cancel := context.WithTimeout(m.life, trialTimeout)
	defer cancel()
	s.MTU = spec.Opt[spec.Size]{}
	path, err := connect(s, Path{Local: pair.Own, Peer: pair.Other})
	var binding Binding
	if err == nil {
		binding, err = m.Bind(ctx, path.Link)
	}
	arrived := false
	if err == nil {
		arrived, err = m.try(ctx, target, s, binding)
	}
	if f := failures.From(err); f != nil && (f.Reason != spec.NoPath || f.Cause == spec.NoAddress) {
		return f
	}
	m.logger.Debug("Tried a pair of ports", "port", pair.Own.String(), "peer", peer, "peer_port", pair.Other.String(), "arrived", arrived, "err", err)
	m.Note(peer, pair.Own.PortID, pair.Other.PortID, arrived)
	return nil
}

// Note takes whether the pings, or a test, between two ports were answered.
func (m *Manager) Note(peer string, own, other spec.PortID, answered bool) {
	if m.book.Note(peer, own, other, answered, time.Now()) {
		m.annotate()
	}
}

// Heard takes the news that a peer's ping has reached a port.
func (m *Manager) Heard(own spec.PortID, peer string) {
	if m.book.Heard(own, peer) {
		m.annotate()
	}
}

// Survey takes what a peer's ports show about this host's. It opens no device.
func (m *Manager) Survey(peer spec.Host) {
	m.mu.Lock()
	ports := m.ports
	m.mu.Unlock()
	if len(ports) > 0 {
		m.book.Survey(ports, peer, time.Now())
		m.annotate()
	}
}

// annotate has the ports show what the book now knows.
func (m *Manager) annotate() { m.update(func() {}) }
