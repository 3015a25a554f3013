package udping

import (
	"bytes"
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"
)

// The files are the packets of the first release and, with -2, the second. A fleet runs two releases during an upgrade, so they never change.
func TestPacketsOfEveryRelease(t *testing.T) {
	const flow, token, seq, held = 5, 0x0123456789abcdef, 1<<32 + 7, 1500 * time.Nanosecond
	const account = 0x1f198793e70b
	for name, want := range map[string]packet{
		"ping":          {kind: kindPing, flow: flow, token: token, seq: seq},
		"ping-mtu":      {kind: kindPing, flow: flow, token: token, seq: seq},
		"reply":         {kind: kindReply, flow: flow, token: token, seq: seq, calm: calm{Epoch: 3}, held: held, earlier: holdTime{seq - 2, 900}, hasEarlier: true},
		"reply-heavy":   {kind: kindReply, flow: flow, token: token, seq: seq, calm: calm{Epoch: 4, Heavy: true}, held: held},
		"reply-damaged": {kind: kindReply, flow: flow, token: token, seq: seq, calm: calm{Epoch: 3}, held: held, damaged: true},
		"ping-2": {kind: kindPing, flow: flow, token: token, seq: seq, tells: true, account: account,
			totals: totals{Small: 600, SmallLost: 7, Full: 599, FullLost: 9, LostOut: 11, LostBack: 5}},
		"reply-2": {kind: kindReply, flow: flow, token: token, seq: seq, calm: calm{Epoch: 3}, held: held, tells: true, account: account,
			arrived: 0xfffffffffffffff5, routers: noRouter + 3},
	} {
		text, err := os.ReadFile("testdata/" + name + ".hex")
		if err != nil {
			t.Fatal(err)
		}
		wire, err := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
		if err != nil {
			t.Fatal(err)
		}
		if got, intact, ok := decode(wire); !ok || !intact || got != want {
			t.Errorf("%s is read as %+v (intact: %t), want %+v", name, got, intact, want)
		}
		written := bytes.Clone(padding[:len(wire)])
		if want.encode(written[:smallSize], written[smallSize:]); !bytes.Equal(written, wire) {
			t.Errorf("%s is written as\n%x, and an earlier release expects\n%x", name, written, wire)
		}
		if name != "ping-mtu" && len(wire) != smallSize {
			t.Errorf("a small packet has %d bytes, and an earlier release's %d", smallSize, len(wire))
		}
	}
}
