package web

import (
	"bufio"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"strconv"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
)

const (
	// mostRepeated is how many bytes of labels a reply may have with one group for each host.
	// Beyond it, hosts that follow each other and have the same labels share a group.
	mostRepeated = 16 << 20
	largestGroup = 10_000 // hosts
)

// targetGroup is one entry of Prometheus's http_sd.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels,omitempty"`
}

// discovery streams the list as Prometheus's http_sd.
func (s server) discovery(w http.ResponseWriter, _ *http.Request) {
	peers, err := s.Peers()
	if err != nil {
		// Prometheus keeps its targets through an error, while a short list would drop them.
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriter(w) // it keeps its first error, which means that the client has gone
	share := labelBytes(peers) > mostRepeated
	_ = out.WriteByte('[')
	for len(peers) > 0 {
		n := 1
		for share && n < min(len(peers), largestGroup) && slices.Equal(peers[n].Labels, peers[0].Labels) {
			n++
		}
		group, _ := json.Marshal(groupOf(peers[:n])) // strings always can be
		peers = peers[n:]
		if len(peers) > 0 {
			group = append(group, ',')
		}
		if _, err := out.Write(group); err != nil {
			return
		}
	}
	_, _ = out.WriteString("]\n")
	_ = out.Flush()
}

// groupOf takes peers that have the same labels.
func groupOf(peers []discovery.Peer) targetGroup {
	group := targetGroup{Labels: targetLabels(peers[0].Labels)}
	for _, peer := range peers {
		group.Targets = append(group.Targets, net.JoinHostPort(peer.Target.Host, strconv.Itoa(int(peer.Target.Port))))
	}
	return group
}

func labelBytes(peers []discovery.Peer) (total int) {
	for _, peer := range peers {
		for _, part := range peer.Labels {
			total += len(part.Value())
		}
	}
	return total
}
