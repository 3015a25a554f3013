package inventory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

const (
	lldpTimeout  = 10 * time.Second
	largestTable = 8 << 20
)

// addLLDP gives the Ethernet ports the neighbours that lldpd has heard.
func addLLDP(ctx context.Context, socket string, ports []*found, now time.Time) []Problem {
	if !slices.ContainsFunc(ports, func(p *found) bool { return len(p.netdevs) > 0 }) {
		return nil
	}
	heard, err := askLLDPD(ctx, socket)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return []Problem{{LLDP, "LLDP neighbours are not known, because lldpcli is not installed.",
			"`apt install lldpd` or `dnf install lldpd`, and start it."}}
	case err != nil:
		return []Problem{{LLDP, fmt.Sprintf("lldpd cannot be asked: %v.", err), "`systemctl enable --now lldpd`. " + asRoot}}
	}
	for _, p := range ports {
		for _, netdev := range p.netdevs {
			switch neighbours := heard[netdev]; {
			case len(neighbours) == 1:
				neighbours[0].Seen = now
				p.Neighbours = append(p.Neighbours, neighbours[0])
			case len(neighbours) > 1:
				p.problem(LLDP, "Look for a switch that passes LLDP on, with `lldpcli show neighbors`.",
					"%s hears %d neighbours, so its cable's far end is not known.", netdev, len(neighbours))
			case p.active:
				p.problem(LLDP, "Turn LLDP on at its switch port. An adapter whose firmware has its own LLDP agent may keep the frames from the host.",
					"%s hears no LLDP neighbour.", netdev)
			}
		}
	}
	return nil
}

func askLLDPD(ctx context.Context, socket string) (map[string][]fabric.Neighbour, error) {
	ctx, cancel := context.WithTimeout(ctx, lldpTimeout)
	defer cancel()
	// Unlike json, json0 has one shape however many neighbours there are.
	args := []string{"-f", "json0", "show", "neighbors", "details"}
	if socket != "" {
		args = append([]string{"-u", socket}, args...)
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "lldpcli", args...)
	cmd.Stderr, cmd.WaitDelay = &complaint, time.Second
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	heard, errTable := decodeLLDP(io.LimitReader(out, largestTable))
	if err := cmd.Wait(); err != nil {
		_, said, _ := strings.Cut(complaint.String(), "] ") // after the time and the level
		return nil, errors.New(cmp.Or(name(said), err.Error()))
	}
	return heard, errTable
}

// lldpField is how json0 writes each field.
type lldpField []struct{ Type, Value string }

func (f lldpField) first() (kind, value string) {
	if len(f) == 0 {
		return "", ""
	}
	return f[0].Type, f[0].Value
}

type lldpNeighbour struct {
	Name    string // of this host's interface
	Chassis []struct {
		ID, Name   lldpField
		Capability []struct {
			Type    string
			Enabled bool
		}
	}
	Port []struct{ ID, Descr lldpField }
}

// decodeLLDP returns each interface's neighbours. Where a switch is among them, the others are hosts or adapters whose frames were passed on.
func decodeLLDP(text io.Reader) (map[string][]fabric.Neighbour, error) {
	var table struct {
		LLDP []struct{ Interface []lldpNeighbour }
	}
	if err := json.NewDecoder(text).Decode(&table); err != nil {
		return nil, fmt.Errorf("its output cannot be parsed: %w", err)
	}
	switches, others := map[string][]fabric.Neighbour{}, map[string][]fabric.Neighbour{}
	for _, part := range table.LLDP {
		for _, heard := range part.Interface {
			if len(heard.Chassis) == 0 || len(heard.Port) == 0 {
				continue
			}
			kind := others
			if heard.forwards() {
				kind = switches
			}
			if n := heard.neighbour(); !slices.ContainsFunc(kind[n.Netdev],
				func(o fabric.Neighbour) bool { return o.SwitchID == n.SwitchID && o.PortID == n.PortID }) {
				kind[n.Netdev] = append(kind[n.Netdev], n)
			}
		}
	}
	for netdev, neighbours := range switches {
		others[netdev] = neighbours
	}
	return others, nil
}

func (l lldpNeighbour) forwards() bool {
	for _, c := range l.Chassis[0].Capability {
		if c.Enabled && (c.Type == "Bridge" || c.Type == "Router") {
			return true
		}
	}
	return false
}

func (l lldpNeighbour) neighbour() fabric.Neighbour {
	n := fabric.Neighbour{Source: fabric.FromLLDP, Netdev: l.Name}
	_, n.Switch = l.Chassis[0].Name.first()
	_, n.SwitchID = l.Chassis[0].ID.first()
	kind, id := l.Port[0].ID.first()
	_, description := l.Port[0].Descr.first()
	n.PortID = id
	// The ID may be a MAC address or an index. The description is then the port's name, unless someone has put a remark there.
	switch {
	case kind == "ifname", kind == "local" && strings.ContainsFunc(id, func(r rune) bool { return unicode.IsLetter(r) || r == '/' }):
		n.SwitchPort = id
	case strings.ContainsFunc(description, unicode.IsDigit) && !strings.ContainsFunc(description, unicode.IsSpace):
		n.SwitchPort = description
	}
	return n
}
