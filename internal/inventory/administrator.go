package inventory

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/fabric-exporter/fabric_exporter/internal/subnet"
	"github.com/fabric-exporter/fabric_exporter/internal/sys/umad"
)

// tableCost is how many queries a table counts as. The subnet manager does more for one than a switch does for a counter.
const tableCost = 10

// administrator reads the records of a subnet manager. It asks for whole tables, and for smaller parts of those that come cut off.
type administrator struct {
	port *umad.Port
	lid  uint16
	pace *rate.Limiter

	// nodes and cables are by LID. allNodes and allCables say that they have come as whole tables.
	nodes               map[uint16]nodeRecord
	cables              map[uint16][]linkRecord
	allNodes, allCables bool
	highestLID          uint16
}

// The sizes of the records, without padding.
const nodeSize, linkSize, blockSize = 108, 6, 72

type nodeRecord []byte

func (n nodeRecord) isSwitch() bool { return n[6] == 2 }
func (n nodeRecord) ports() uint8   { return n[7] }
func (n nodeRecord) guid() string   { return fmt.Sprintf("%#x", []byte(n[16:24])) }

func (n nodeRecord) portGUID() string { return fmt.Sprintf("%#x", []byte(n[24:32])) }

func (n nodeRecord) name() string {
	description, _, _ := strings.Cut(string(n[44:nodeSize]), "\x00")
	return name(switchName(description))
}

type linkRecord []byte

func (l linkRecord) fromPort() uint8 { return l[2] }
func (l linkRecord) toPort() uint8   { return l[3] }
func (l linkRecord) toLID() uint16   { return binary.BigEndian.Uint16(l[4:]) }

// ask leaves out the records that are shorter than their kind.
func (a *administrator) ask(ctx context.Context, q umad.Query, cost, size int) (records [][]byte, whole bool, err error) {
	if err := a.pace.WaitN(ctx, cost); err != nil {
		return nil, false, err
	}
	records, whole, err = a.port.Records(a.lid, q)
	return slices.DeleteFunc(records, func(record []byte) bool { return len(record) < size }), whole, err
}

func (a *administrator) askNodes(ctx context.Context, q umad.Query, cost int) (whole bool, err error) {
	records, whole, err := a.ask(ctx, q, cost, nodeSize)
	for _, r := range records {
		a.nodes[binary.BigEndian.Uint16(r)] = r
	}
	return whole, err
}

// node returns nil for a LID that the manager does not know.
func (a *administrator) node(ctx context.Context, lid uint16) (_ nodeRecord, err error) {
	if a.nodes[lid] == nil && !a.allNodes {
		_, err = a.askNodes(ctx, umad.NodeRecords.OfLID(lid), 1)
	}
	return a.nodes[lid], err
}

// askCables keeps nothing of an answer that is cut off.
func (a *administrator) askCables(ctx context.Context, q umad.Query, cost int) (whole bool, err error) {
	records, whole, err := a.ask(ctx, q, cost, linkSize)
	for i := 0; whole && i < len(records); i++ {
		from := binary.BigEndian.Uint16(records[i])
		a.cables[from] = append(a.cables[from], records[i])
	}
	return whole, err
}

func (a *administrator) cablesOf(ctx context.Context, lid uint16, node nodeRecord) (_ []linkRecord, err error) {
	whole := a.allCables
	if !whole {
		whole, err = a.askCables(ctx, umad.LinkRecords.OfLID(lid), 1)
	}
	for port := range node.ports() {
		if !whole && err == nil {
			_, err = a.askCables(ctx, umad.LinkRecords.OfLID(lid).OfPort(port+1), 1)
		}
	}
	slices.SortFunc(a.cables[lid], slices.Compare)
	return a.cables[lid], err
}

// readCables goes from the manager's own port to every switch.
func (a *administrator) readCables(ctx context.Context, now time.Time) (switches []subnet.Switch, err error) {
	a.nodes, a.cables = map[uint16]nodeRecord{}, map[uint16][]linkRecord{}
	a.allNodes, err = a.askNodes(ctx, umad.NodeRecords, tableCost)
	if err != nil {
		return nil, err
	}
	a.allCables, err = a.askCables(ctx, umad.LinkRecords, tableCost)
	if err != nil {
		return nil, err
	}
	if manager, err := a.node(ctx, a.lid); manager == nil {
		return nil, errors.Join(errors.New("the subnet manager has no record of its own port"), err)
	}
	queued := map[uint16]bool{a.lid: true}
	for queue := []uint16{a.lid}; len(queue) > 0; queue = queue[1:] {
		sw, neighbours, err := a.readNode(ctx, queue[0], now)
		if err != nil {
			return nil, err
		}
		if a.nodes[sw.LID].isSwitch() {
			switches = append(switches, sw)
		}
		for _, lid := range neighbours {
			if !queued[lid] {
				queued[lid], queue = true, append(queue, lid)
			}
		}
	}
	return switches, nil
}

// readNode also returns the LIDs of the switches that the node is cabled to.
func (a *administrator) readNode(ctx context.Context, lid uint16, now time.Time) (sw subnet.Switch, neighbours []uint16, err error) {
	node := a.nodes[lid]
	sw = subnet.Switch{GUID: node.guid(), Name: node.name(), LID: lid}
	cables, err := a.cablesOf(ctx, lid, node)
	for i := 0; i < len(cables) && err == nil; i++ {
		var peer nodeRecord
		c := cables[i]
		peer, err = a.node(ctx, c.toLID())
		switch {
		case peer == nil:
		case peer.isSwitch():
			sw.Links, neighbours = append(sw.Links, subnet.Link{Port: c.fromPort(), Peer: peer.guid(), PeerPort: c.toPort()}), append(neighbours, c.toLID())
		default:
			sw.Hosts = append(sw.Hosts, subnet.HostLink{Port: c.fromPort(), GUID: peer.portGUID(), LID: c.toLID(), Seen: now})
			a.highestLID = max(a.highestLID, c.toLID())
		}
	}
	return sw, neighbours, err
}

// readTable reads a switch's forwarding table, as far as the hosts' LIDs go.
func (a *administrator) readTable(ctx context.Context, sw *subnet.Switch) error {
	const numberAt, portsAt, lidsInBlock, noPort = 2, 8, 64, 0xff
	blocks, whole, err := a.ask(ctx, umad.LFTRecords.OfLID(sw.LID), tableCost, blockSize)
	for number := uint16(len(blocks)); !whole && err == nil && number <= a.highestLID/lidsInBlock; number++ {
		var more [][]byte
		more, _, err = a.ask(ctx, umad.LFTRecords.OfLID(sw.LID).OfBlock(number), 1, blockSize)
		blocks = append(blocks, more...)
	}
	sw.Table = slices.Repeat([]byte{noPort}, int(a.highestLID)+1)
	for _, block := range blocks {
		first := int(binary.BigEndian.Uint16(block[numberAt:])) * lidsInBlock
		copy(sw.Table[min(first, len(sw.Table)):], block[portsAt:blockSize])
	}
	return err
}
