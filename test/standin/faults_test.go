package standin_test

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func TestDatagramFaults(t *testing.T) {
	for name, c := range map[string]struct {
		profile func() standin.Device
		faults  standin.Faults
		want    int
	}{
		"none":          {want: 40},
		"all":           {faults: standin.Faults{DropAll: true}},
		"after some":    {faults: standin.Faults{DropAll: true, After: 7}, want: 7},
		"share":         {faults: standin.Faults{DropShare: 0.05}, want: 38},
		"over a size":   {faults: standin.Faults{DropOver: 99}},
		"up to a size":  {faults: standin.Faults{DropOver: 100}, want: 40},
		"its label":     {faults: standin.Faults{DropFlowLabel: 3}},
		"another label": {faults: standin.Faults{DropFlowLabel: 4}, want: 40},
		"ignored label": {profile: standin.IRDMA, faults: standin.Faults{DropFlowLabel: 3}, want: 40},
		"duplicates":    {faults: standin.Faults{DuplicateShare: 0.25}, want: 50},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := connect(t, setup{profile: c.profile, qpType: standin.UD, a: "label=3"})
			b.do("recv n=200")
			for direction, link := range map[standin.Direction]*standin.Link{standin.Out: a.host.Port(), standin.In: b.host.Port()} {
				link.SetFaults(direction, c.faults)
				a.post(standin.Send, "n=40 len=100")
				equal(t, "received", len(b.drain()), c.want)
				equal(t, "dropped", link.Dropped(direction), max(40-c.want, 0))
				link.SetFaults(direction, standin.Faults{})
			}
		})
	}
}

func TestDropOneSourceQPInOneDirection(t *testing.T) {
	a, b := connect(t, setup{qpType: standin.UD})
	a.do("recv")
	b.do("recv")
	b.host.Port().SetFaults(standin.In, standin.Faults{DropSourceQP: a.host.Records().QPs[0].Number})
	a.post(standin.Send, "flags=0")
	b.post(standin.Send, "flags=0")
	equal(t, "received at a and b", [2]int{len(a.drain()), len(b.drain())}, [2]int{1, 0})
}

func TestLateDatagramIsOvertaken(t *testing.T) {
	const late = 30 * time.Millisecond
	a, b := connect(t, setup{qpType: standin.UD})
	b.do("recv n=8")
	a.host.Port().SetFaults(standin.Out, standin.Faults{LateShare: 0.5, LateBy: late})
	posted := a.post(standin.SendWithImm, "n=8").Began
	var order []int
	for i := range 8 {
		got := b.completes(success)
		if order = append(order, got.Imm); i >= 4 {
			atLeast(t, "a late datagram", got.Ended-posted, late)
		}
	}
	equal(t, "in order", slices.IsSorted(order), false)
}

func TestDelayAddsUpBothWays(t *testing.T) {
	const delay = 10 * time.Millisecond
	a, b := connect(t, setup{})
	b.host.Port().SetFaults(standin.In, standin.Faults{Delay: delay})
	b.host.Port().SetFaults(standin.Out, standin.Faults{Delay: delay})
	posted := a.post(standin.Read, "").Began
	atLeast(t, "the read", a.completes(success).Ended-posted, 2*delay)
}

func TestRCHidesLossAndRepeatsNothing(t *testing.T) {
	a, b := connect(t, setup{})
	b.host.Port().SetFaults(standin.In, standin.Faults{DropShare: 0.1})
	b.host.Port().SetFaults(standin.Out, standin.Faults{DropShare: 0.1})
	a.post(standin.FetchAdd, "n=32 operand=1")
	for range 32 {
		a.completes(success)
	}
	equal(t, "sum", b.do("peek len=1").Text, "20")
	equal(t, "lost both ways", b.host.Port().Dropped(standin.In) >= 3 && b.host.Port().Dropped(standin.Out) >= 3, true)
}

func TestCorruption(t *testing.T) {
	a, b := connect(t, setup{})
	a.host.Port().SetFaults(standin.Out, standin.Faults{CorruptShare: 1, CorruptAt: -2})
	a.post(standin.Write, "")
	a.completes(success)
	equal(t, "written", b.do("peek").Text, "1111111111114b11")
	b.post(standin.Read, "len=4")
	b.completes(success)
	equal(t, "read", b.do("peek len=4").Text, "11114b11")
	equal(t, "source", a.do("peek").Text, ones)
}

func TestGivenStatus(t *testing.T) {
	a, b := connect(t, setup{qpType: standin.UD})
	b.do("recv")
	b.host.Port().SetFaults(standin.In, standin.Faults{Status: generalError})
	a.host.Port().SetFaults(standin.Out, standin.Faults{Status: generalError, After: 1})
	a.post(standin.Send, "n=3")
	a.completes(success)
	a.completes(generalError)
	a.completes(flushed)
	b.completes(generalError)
	equal(t, "payload", b.do("peek at=40").Text, zeros)
}

func TestPortChangesRaiseEvents(t *testing.T) {
	a, b := connect(t, setup{profile: standin.MLX5InfiniBand, qpType: standin.UD})
	link := b.host.Port()
	b.do("recv n=9")
	for _, step := range []struct {
		edit            func(*standin.Port)
		event, received int
	}{
		{func(p *standin.Port) { p.State = standin.Down }, portError, 0},
		{func(p *standin.Port) { p.State = standin.Active }, portActive, 1},
		{func(p *standin.Port) { p.GIDs[5] = p.GIDs[0] }, gidChange, 1},
		{func(p *standin.Port) { p.PKeys = append(p.PKeys, 0x8001) }, pkeyChange, 1},
		{func(p *standin.Port) { p.LID = 77 }, lidChange, 0},
	} {
		link.Update(step.edit)
		equal(t, "event", b.do("async").Value, step.event)
		a.post(standin.Send, "")
		equal(t, "received", len(b.drain()), step.received)
	}
	equal(t, "port", b.do("port").Text, "state 4 lid 77 mtu 5 width 2 speed 128 grh 0 slots 16 gids 0:v0 5:v0")
}

func TestDeviceRemovedAndBack(t *testing.T) {
	a, b := connect(t, setup{})
	b.do("recv")
	device := b.host.Device("mlx5_0")
	device.Remove()
	equal(t, "event", b.do("async").Value, deviceFatal)
	b.completes(flushed)
	b.fails(syscall.EIO, "port")
	b.fails(syscall.EIO, "post")
	start(t, b.host).fails(syscall.ENODEV, "open")
	if entries, err := os.ReadDir(b.host.Sysfs() + "/class/infiniband"); err != nil || len(entries) != 0 {
		t.Errorf("sysfs has %v, %v", entries, err)
	}
	device.Restore()
	b.fails(syscall.EIO, "port")
	a.post(standin.Write, "")
	a.completes(retryExceeded)
	b.do("free what=qmcpx")
	join(setup{}, a, b)
	a.post(standin.Write, "")
	a.completes(success)
}

func TestCallsFailAndHang(t *testing.T) {
	p := lone(t, standin.MLX5InfiniBand())
	p.host.LimitRegistration(bufferBytes - 1)
	p.fails(syscall.ENOMEM, "open")
	p.host.LimitRegistration(bufferBytes)
	p.do("open")
	restore := p.host.Fail(standin.CreateQP, syscall.EMFILE)
	p.fails(syscall.EMFILE, "qp")
	restore()
	for _, step := range []struct {
		call    standin.Call
		command string
		want    syscall.Errno
	}{{standin.CreateQP, "qp", 0}, {standin.PollCQ, "poll ms=0", syscall.ENOENT}} {
		release := p.host.Hang(step.call)
		p.begin("%s", step.command)
		waitFor(t, "the call to hang", func() bool { return p.host.Hanging(step.call) == 1 })
		release()
		p.finish(step.want)
	}
}

func TestKilledProcessFallsSilentAndIsForgotten(t *testing.T) {
	a, b := connect(t, setup{})
	held := b.host.Live()
	b.kill()
	a.post(standin.Read, "")
	a.completes(retryExceeded)
	equal(t, "live", b.host.Live(), standin.Counts{})
	equal(t, "unreleased", b.host.Unreleased(), held)
	heir := start(t, b.host)
	heir.do("open")
	const slots = 4096
	equal(t, "slot of the next QP", heir.do("qp").QP%slots, b.host.Records().QPs[0].Number%slots)
}

func TestStoppedOrKilledSenderWedgesNobody(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		a, b := connect(t, setup{})
		b.do("recv")
		a.begin("trap signal=%d", signal)
		var info unix.Siginfo
		waitFor(t, "the signal", func() bool {
			return unix.Waitid(unix.P_PID, a.cmd.Process.Pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil) == nil
		})
		b.begin("free what=qmcpx")
		waitFor(t, "the peer to free everything", func() bool { return b.host.Live() == standin.Counts{} })
	}
}
