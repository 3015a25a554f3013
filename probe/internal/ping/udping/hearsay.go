//go:build cgo

package udping

import (
	"maps"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Tell sets what each port says of itself from now on, in its pings and replies. The map must not be changed afterwards.
func (s *Service) Tell(accounts map[spec.PortID]uint64) { s.accounts.Store(&accounts) }

// account is 0 where nobody has judged the port, as in a one-off probe.
func (s *station) account() uint64 {
	if accounts := s.service.accounts.Load(); accounts != nil {
		return (*accounts)[s.key.port]
	}
	return 0
}

// Hearsay returns what peers have told this host's ports since the last call.
func (s *Service) Hearsay() (news []fabric.Hearsay) {
	s.mu.Lock()
	stations := slices.Collect(maps.Values(s.stations))
	s.mu.Unlock()
	for _, st := range stations {
		select {
		case <-st.built:
		default:
			continue
		}
		// A port that only answers pings has no pair to say so.
		if st.err == nil && st.blocked() != nil {
			news = append(news, fabric.Hearsay{Port: st.key.port, Blocked: true})
		}
		news = st.hearsay(news)
	}
	return news
}

func (s *station) hearsay(news []fabric.Hearsay) []fabric.Hearsay {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lines {
		if l.heard != 0 && l.lasting {
			news = append(news, fabric.Hearsay{Port: s.key.port, Peer: l.far, Account: l.heard})
			l.heard = 0
		}
	}
	for _, g := range s.grants {
		if g.heard != 0 {
			news = append(news, fabric.Hearsay{Port: s.key.port, Peer: g.far, Account: g.heard, Caller: g.caller, Listed: g.listed, Tally: g.claims.take()})
			g.heard = 0
		}
	}
	return news
}
