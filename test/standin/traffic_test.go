package standin_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const ones, zeros = "1111111111111111", "0000000000000000"

func TestMessagesCarryRealBytes(t *testing.T) {
	a, b := connect(t, setup{b: "srq=1"})
	b.do("recv n=2")
	a.post(standin.SendWithImm, "len=100 split=30 imm=5")
	got := b.completes(success)
	equal(t, "receive", [3]int{got.ID, got.Length, got.Imm}, [3]int{1000, 100, 5})
	equal(t, "end of the send", b.do("peek at=98 len=4").Text, "11110000")
	a.completes(success)

	a.post(standin.WriteWithImm, "len=20000 imm=9")
	got = b.completes(success)
	equal(t, "write's receive", [3]int{got.Opcode, got.Length, got.Imm}, [3]int{129, 20000, 9})
	equal(t, "end of the write", b.do("peek at=19998 len=4").Text, "11110000")
	a.completes(success)

	b.post(standin.Read, "len=30000 split=5")
	b.completes(success)
	equal(t, "end of the read", b.do("peek at=29998 len=4").Text, "11110000")
	b.do("free what=qsm")
	equal(t, "memory after deregistration", b.do("peek at=29998 len=4").Text, "11110000")
}

func TestAtomics(t *testing.T) {
	for bigEndian, want := range map[bool]string{false: "0500000000000000", true: "0000000000000005"} {
		a, b := connect(t, setup{profile: func() standin.Device {
			device := standin.MLX5RoCE()
			device.BigEndianAtomics = bigEndian
			return device
		}})
		a.post(standin.FetchAdd, "operand=5")
		a.post(standin.CompareSwap, "operand=4 swap=8")
		a.post(standin.CompareSwap, "operand=5 swap=9")
		for range 3 {
			a.completes(success)
		}
		equal(t, "returned value", a.do("peek").Text, want)
		equal(t, "word", b.do("peek").Text, "0900000000000000")
	}
}

func TestTimingModeCopiesOnlyTheEnds(t *testing.T) {
	a, b := connect(t, setup{options: standin.Options{TimingOnly: true}})
	a.post(standin.Write, "len=4096")
	a.completes(success)
	equal(t, "head", b.do("peek at=126 len=4").Text, "11110000")
	equal(t, "tail", b.do("peek at=3966 len=4").Text, "00001111")
}

func TestWriteLandsOnTimeThoughNobodyPolls(t *testing.T) {
	const roundTrip = 60 * time.Millisecond
	a, b := connect(t, setup{options: standin.Options{RoundTrip: roundTrip}})
	b.begin("watch")
	posted := a.post(standin.Write, "flags=8").Began // inline and unsignalled
	atLeast(t, "the write", b.finish(0).Ended-posted, roundTrip/2)
}

func TestRatesAndReadLimitsHoldMessagesBack(t *testing.T) {
	for name, c := range map[string]struct {
		setup
		op standin.Opcode
	}{
		"link":          {setup{options: standin.Options{Rate: 2500 * standin.Mbit}}, standin.Write},
		"peer's link":   {setup{edit: func(_, b *standin.Port) { b.Pace = 2500 * standin.Mbit }}, standin.Write},
		"read replies":  {setup{options: standin.Options{Rate: 2500 * standin.Mbit}}, standin.Read},
		"static rate":   {setup{a: "rate=2"}, standin.Write},
		"max_rd_atomic": {setup{options: standin.Options{RoundTrip: 800 * time.Microsecond}, a: "reads=2"}, standin.Read},
	} {
		t.Run(name, func(t *testing.T) {
			c.a += " stamps=1"
			a, _ := connect(t, c.setup)
			a.post(c.op, "n=101 len=125000")
			first, last := a.completes(success), reply{}
			for range 100 {
				last = a.completes(success)
			}
			const want = 6250000 // 40 ms in ticks of 6.4 ns
			if got := last.Stamp - first.Stamp; got < want-2 || got > want+2 {
				t.Errorf("100 messages took %d ticks, want %d", got, want)
			}
		})
	}
}

func TestTimestampsLeaveOutASlowResponder(t *testing.T) {
	const roundTrip, hold = 64 * time.Microsecond, 20 * time.Millisecond
	a, b := connect(t, setup{options: standin.Options{RoundTrip: roundTrip}, qpType: standin.UD, a: "stamps=1", b: "stamps=1 channel=1"})
	b.host.Port().SetFaults(standin.In, standin.Faults{HoldReceives: hold})
	a.do("recv")
	b.do("recv")
	b.do("arm")
	b.begin("event")
	posted := a.post(standin.Send, "").Began
	atLeast(t, "the event", b.finish(0).Ended-posted, hold)
	arrived := b.do("poll ms=0").Stamp
	b.post(standin.Send, "")
	held := b.completes(success).Stamp - arrived
	sent := a.completes(success).Stamp
	if got := a.completes(success).Stamp - sent - held; got < 9998 || got > 10002 {
		t.Errorf("the round trip is %d ticks of 6.4 ns, want 10000", got)
	}
}

func TestOnlyAnArmedQueueRaisesAnEvent(t *testing.T) {
	a, b := connect(t, setup{qpType: standin.UD, b: "channel=1"})
	b.do("recv n=4")
	a.post(standin.Send, "")
	b.do("arm")
	b.fails(syscall.ETIMEDOUT, "event ms=5")
	a.post(standin.Send, "n=3")
	b.do("event")
	b.fails(syscall.ETIMEDOUT, "event ms=5")
	equal(t, "completions", len(b.drain()), 4)
	equal(t, "payload", b.do("peek at=40").Text, ones)
}

func TestEventCrossesNetworkNamespaces(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("making a network namespace needs root")
	}
	fabric := newFabric(t, standin.Options{})
	a := start(t, fabric.AddHost("a", standin.MLX5RoCE()))
	b := startIn(t, fabric.AddHost("b", standin.MLX5RoCE()), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET})
	join(setup{qpType: standin.UD, b: "channel=1"}, a, b)
	b.do("recv")
	b.do("arm")
	a.post(standin.Send, "")
	b.do("event")
}

func TestOneThreadPostsWhileAnotherPolls(t *testing.T) {
	a, b := connect(t, setup{options: standin.Options{RoundTrip: 2 * time.Microsecond}})
	a.do("threads op=%d operand=1 n=16 rounds=256 %s", standin.FetchAdd, a.target)
	equal(t, "sum", b.do("peek len=2").Text, "0010")
}

func TestReceiveSlotIsFreedByPolling(t *testing.T) {
	a, b := connect(t, setup{})
	b.do("recv n=512")
	a.post(standin.Send, "")
	b.fails(syscall.ENOMEM, "recv")
	b.completes(success)
	b.do("recv")
}

func TestDatagramStartsWithItsIPv4Header(t *testing.T) {
	a, b := connect(t, setup{qpType: standin.UD, a: "class=104", edit: func(_, b *standin.Port) {
		b.GIDs = map[int]standin.GID{7: standin.V2("198.18.9.2/24")}
	}})
	b.do("recv")
	a.post(standin.Send, "")
	got := b.completes(success)
	equal(t, "length and flags", [2]int{got.Length, got.Flags}, [2]int{48, 1})
	equal(t, "source QP", got.QP, a.host.Records().QPs[0].Number)
	equal(t, "header, one router later", b.do("peek at=20 len=20").Text, "4568003c000040003f11a521c6120101c6120902")
}

func TestMulticastReachesOnlyMembers(t *testing.T) {
	a, b := connect(t, setup{qpType: standin.UD})
	const group = "global=1 sgid=3 dgid=::ffff:239.1.2.3"
	a.do("ah %s", group)
	b.do("recv n=2")
	a.post(standin.Send, "dest=0xffffff")
	b.do("attach %s", group)
	a.post(standin.Send, "dest=0xffffff")
	equal(t, "received", len(b.drain()), 1)
	equal(t, "record", fmt.Sprint(b.host.Records().QPs[0].Groups), "[{::ffff:239.1.2.3 0}]")
	b.fails(syscall.EBUSY, "free what=q")
}
