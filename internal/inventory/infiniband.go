package inventory

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/sys/umad"
)

// Refusal spaces out the queries to a neighbour that does not answer them. A switch with an M_Key sends a trap for each.
type Refusal struct {
	Times   int       `json:"times"`
	NextTry time.Time `json:"next_try"`
}

// after returns the Refusal that follows r, which may be nil. The first may be a lost packet, so the next run tries again.
func (r *Refusal) after(now time.Time) *Refusal {
	const shortestWait, longestWait, mostDoublings = 2 * time.Minute, 4 * time.Hour, 7
	if r == nil || r.Times < 1 {
		return &Refusal{1, now}
	}
	return &Refusal{r.Times + 1, now.Add(min(shortestWait<<min(r.Times-1, mostDoublings), longestWait))}
}

func (f *found) askNeighbour(refusal *Refusal, now time.Time) {
	unanswered := func() {
		f.problem(InfiniBand, `An M_Key, Secure Host or a virtual function blocks such queries. List the port in a cable map, under "cables".`,
			"The neighbour of %s does not answer a directed route, so it is asked less and less often.", f.PortID)
	}
	if refusal != nil && now.Before(refusal.NextTry) {
		f.Refusal = refusal
		unanswered()
		return
	}
	port, err := umad.Open(f.Device, f.Number)
	switch {
	case errors.Is(err, umad.ErrNoLibrary):
		f.problem(InfiniBand, "`apt install libibumad3` or `dnf install libibumad`", "InfiniBand neighbours are not known: %v.", err)
		return
	case errors.Is(err, fs.ErrPermission):
		f.problem(InfiniBand, asRoot, "InfiniBand neighbours are not known without the right to open /dev/infiniband/umad*.")
		return
	case err != nil:
		f.problem(InfiniBand, "`modprobe ib_umad`. A container needs /dev/infiniband/umad*.", "The neighbour of %s is not known: %v.", f.PortID, err)
		return
	}
	defer port.Close()

	n, number, err := identify(port)
	if err != nil {
		f.Refusal = refusal.after(now)
		unanswered()
		return
	}
	if f.active { // counters travel by LID, which needs a subnet manager
		n.Errors, err = readErrors(port, number)
		if err != nil {
			f.problem(InfiniBand, "See what `perfquery` says of that port.", "The error counters at the far end of %s are not known: %v.", f.PortID, err)
		}
	}
	n.Seen = now
	f.Neighbours = []fabric.Neighbour{n}
}

// identify also returns the number of the neighbour's port.
func identify(port *umad.Port) (fabric.Neighbour, uint8, error) {
	const guidAt, portAt = 12, 36
	node, err := port.Neighbour(umad.NodeInfo)
	if err != nil {
		return fabric.Neighbour{}, 0, err
	}
	description, err := port.Neighbour(umad.NodeDescription)
	text, _, _ := strings.Cut(string(description[:]), "\x00")
	return fabric.Neighbour{
		Source: fabric.FromInfiniBand, Switch: switchName(text), SwitchID: fmt.Sprintf("%#x", node[guidAt:guidAt+8]),
		SwitchPort: strconv.Itoa(int(node[portAt])),
	}, node[portAt], err
}

// switchName takes the host name out of a managed switch's description, as in "MF0;leaf-3:MQM8700/U1".
// It is empty for the description that all unmanaged switches of a model share.
func switchName(description string) string {
	if rest, managed := strings.CutPrefix(description, "MF0;"); managed {
		name, _, _ := strings.Cut(rest, ":")
		return name
	}
	if strings.HasSuffix(strings.TrimSpace(description), "Mellanox Technologies") {
		return ""
	}
	return description
}

func readErrors(port *umad.Port, number uint8) (fabric.Errors, error) {
	const lidAt = 16
	info, err := port.Neighbour(umad.PortInfo)
	if err != nil {
		return nil, err
	}
	c, err := port.Counters(binary.BigEndian.Uint16(info[lidAt:]), number)
	if err != nil {
		return nil, err
	}
	return switchErrors(c), nil
}

// switchErrors reads a PortCounters attribute.
func switchErrors(c umad.Data) fabric.Errors {
	wide := func(at int) float64 { return float64(binary.BigEndian.Uint16(c[at:])) }
	return fabric.Errors{
		fabric.SwitchSymbolErrors: wide(4), fabric.SwitchLinkRecoveries: float64(c[6]), fabric.SwitchLinkDowns: float64(c[7]),
		fabric.SwitchReceiveErrors: wide(8), fabric.SwitchTransmitDiscards: wide(14),
		fabric.SwitchIntegrityErrors: float64(c[19] >> 4), fabric.SwitchBufferOverruns: float64(c[19] & 0xf),
	}
}
