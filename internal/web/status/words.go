package status

import (
	"net"
	"net/url"
	"strconv"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// look is how a state is shown: by colour, and by a mark for those who cannot tell colours apart.
type look struct {
	Class, Mark string
	rank        int // the higher, the sooner it needs a person
}

var looks = map[fabric.State]look{
	fabric.Skipped:  {"skipped", "–", 0},
	fabric.Waiting:  {"waiting", "…", 1},
	fabric.Passing:  {"passing", "✓", 2},
	fabric.Untested: {"untested", "?", 3},
	fabric.Expired:  {"untested", "?", 3},
	fabric.Gone:     {"failing", "✕", 4},
	fabric.Failing:  {"failing", "✕", 4},
}

// pageOf links to the peer's page, by the scheme of this one. An RDS connection's far end need not have an exporter.
func pageOf(p fabric.Pair) string {
	if p.Module == config.ConnectionsModule && p.Peer == p.Target.String() {
		return ""
	}
	return (&url.URL{Host: net.JoinHostPort(p.Target.Host, strconv.Itoa(int(p.Target.Port))), Path: "/"}).String()
}
