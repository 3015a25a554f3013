//go:build cgo

package udping

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Service is a host's UD pings, in both roles.
type Service struct {
	env      *session.Env
	devices  *device.Manager
	client   *control.Client
	answered *atomic.Uint64
	policy   func() *spec.Policy
	born     time.Time
	accounts atomic.Pointer[map[spec.PortID]uint64]

	life    context.Context
	stop    context.CancelFunc
	work    sync.WaitGroup
	recheck chan struct{}

	mu       sync.Mutex
	stations map[stationKey]*station
	grants   map[grantKey]*grant
	turns    map[spec.PortID]*turns
}

// New returns a Service that answers through routes, and counts its replies in answered.
func New(env *session.Env, devices *device.Manager, client *control.Client, routes *control.Server,
	answered *atomic.Uint64, policy func() *spec.Policy,
) *Service {
	s := &Service{env: env, devices: devices, client: client, answered: answered, policy: policy, born: time.Now(),
		recheck: make(chan struct{}, 1), stations: map[stationKey]*station{}, grants: map[grantKey]*grant{}, turns: map[spec.PortID]*turns{}}
	s.life, s.stop = context.WithCancel(context.Background())
	s.route(routes)
	s.routeTraces(routes)
	s.work.Go(s.review)
	return s
}

// Reconfigured has the callers that are being answered held against allow again.
func (s *Service) Reconfigured() {
	select {
	case s.recheck <- struct{}{}:
	default:
	}
}

// Close stops answering.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.work.Wait()
}

// acquire returns the station for a binding, which it builds if need be. The caller must release it.
func (s *Service) acquire(ctx context.Context, b device.Binding, asked spec.Spec) (*station, error) {
	if b.Port.LinkLayer == spec.IWARP {
		return nil, spec.Fail(spec.Unsupported, spec.SideLocal, "%s is an iWARP adapter, which has no UD. Use send_lat or read_lat over rc.", b.From.Device)
	}
	key := stationKey{b.From.PortID, b.PKeyIndex, int(b.Port.MTU), asked.DSCP.Value, asked.ServiceLevel.Value}
	s.mu.Lock()
	st := s.stations[key]
	builds := st == nil || st.dead()
	if builds && s.stationsOf(key.port) >= maxStations {
		s.mu.Unlock()
		return nil, admit.Busy(shortestLease, "Port %s already pings with %d combinations of DSCP, service level and partition.", key.port, maxStations)
	}
	if builds {
		st = &station{service: s, key: key, port: admit.Port{ID: key.port, Dir: s.devices.Dir(key.port)}, built: make(chan struct{}),
			lines: map[uint64]*line{}, grants: map[uint64]*grant{}, tickers: map[time.Duration]*ticker{}}
		s.stations[key] = st
	}
	st.users++
	s.mu.Unlock()
	if builds {
		st.err = device.Explain(st.open(), key.port, spec.Size(key.memory()))
		close(st.built)
	}
	select {
	case <-st.built:
		if st.err == nil {
			return st, nil
		}
		return nil, errors.Join(st.err, s.release(st))
	case <-ctx.Done():
		return nil, errors.Join(failures.Stuck(), s.release(st))
	}
}

// maxStations bounds those of one port. Each locks up to 660 KiB, and a caller chooses the priority.
const maxStations = 16

// stationsOf is called with the lock held.
func (s *Service) stationsOf(port spec.PortID) (n int) {
	for key, st := range s.stations {
		if key.port == port && !st.dead() {
			n++
		}
	}
	return n
}

func (s *station) dead() bool {
	select {
	case <-s.built:
		return s.err != nil || s.life.Err() != nil
	default:
		return false
	}
}

// use adds a user to a station, unless its last has gone.
func (s *Service) use(st *station) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st.users > 0 {
		st.users++
	}
	return st.users > 0
}

// release closes a station with its last user. Its builder is one until it is built.
func (s *Service) release(st *station) error {
	s.mu.Lock()
	st.users--
	last := st.users == 0
	if last && s.stations[st.key] == st {
		delete(s.stations, st.key)
	}
	s.mu.Unlock()
	if !last || st.err != nil {
		return nil
	}
	return st.close()
}

// leave frees what a line or a grant had, once it sends no more.
func (s *Service) leave(st *station, f follower, to destination) {
	if err := errors.Join(st.retire(f, to.handles), s.release(st)); err != nil {
		s.env.Logger.Warn("Closing a port's pings failed", "port", st.key.port.String(), "err", err)
	}
}

// stillBound reports whether a binding's port, addresses and indices are as they were.
func (s *Service) stillBound(ctx context.Context, was device.Binding) bool {
	now, err := s.devices.Bind(ctx, was.Link)
	return err == nil && now.GIDIndex == was.GIDIndex && now.PKeyIndex == was.PKeyIndex && now.Port.MTU == was.Port.MTU
}
