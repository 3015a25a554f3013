package device

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pairing"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Whatever a peer says of its ports, the path starts at one of this host's and fits it, or the failure has a reason.
func FuzzPeerPorts(f *testing.F) {
	ours := append(hostWith(nil, "198.18.1.1/24", "!198.18.2.1/24"), spec.Port{PortID: spec.PortID{Device: "ib0", Number: 1},
		LinkLayer: spec.InfiniBand, State: spec.StateActive, MTU: 2048, LID: 3, PKeys: []uint16{0xffff}, GIDs: hostWith(nil, "fe80::1/64")[0].GIDs})
	honest, err := json.Marshal(spec.Host{Ports: ours})
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{string(honest), `{}`, `{"ports":[{},null]}`, `{"no_ports":{}}`,
		`{"ports":[{"link_layer":"roce","state":"active","place":-1,"gids":[{"type":"roce_v2"}]}]}`,
		`{"ports":[{"link_layer":"infiniband","state":"active","port":-1,"lid":65535,"pkeys":[0,65535]}]}`} {
		for _, device := range []string{"", "p1", "ib0"} {
			f.Add(seed, device)
		}
	}
	f.Fuzz(func(t *testing.T, reply, device string) {
		var peer spec.Host
		if json.Unmarshal([]byte(reply), &peer) != nil {
			return
		}
		s := spec.Spec{Test: spec.ReadLat, Transport: spec.RC}
		s.Device.Value, s.Device.Set = device, device != ""
		path, _, err := Choose(pairing.NewBook("a"), s, ours, peer, Asking{NoTrials: true})
		if _, explained := errors.AsType[*spec.Failure](err); explained {
			return
		}
		if err != nil || !slices.ContainsFunc(ours, func(p spec.Port) bool {
			return p.PortID == path.Link.From.PortID && p.Active() && path.Link.MTU <= p.MTU
		}) {
			t.Errorf("%+v, %v", path.Link, err)
		}
	})
}
