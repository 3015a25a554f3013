package standin_test

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func TestRefusedCalls(t *testing.T) {
	grhRequired := standin.MLX5InfiniBand()
	grhRequired.Ports[0].GRHRequired = true
	smallMTU := standin.MLX5InfiniBand()
	smallMTU.Ports[0].MTU = 1024
	ib, roce := standin.MLX5InfiniBand(), standin.MLX5RoCE()
	for name, c := range map[string]struct {
		device standin.Device
		want   syscall.Errno
		steps  []string // the last is refused
	}{
		"UC on irdma":           {standin.IRDMA(), syscall.EOPNOTSUPP, []string{"open", "qp type=3"}},
		"RC on EFA":             {standin.EFA(), syscall.EOPNOTSUPP, []string{"open", "qp"}},
		"timestamps on hns":     {standin.HNS(), syscall.EOPNOTSUPP, []string{"open stamps=1"}},
		"iWARP by hand":         {standin.IWARP(), syscall.EINVAL, []string{"open plain=1", "qp", "connect"}},
		"inline limit":          {standin.IRDMA(), syscall.EINVAL, []string{"open", "qp inline=101", "qp inline=102"}},
		"depth limit":           {standin.IRDMA(), syscall.EINVAL, []string{"open", "qp depth=4064"}},
		"remote without local":  {ib, syscall.EINVAL, []string{"open mr_access=2"}},
		"skipped state":         {ib, syscall.EINVAL, []string{"open", "qp", "modify state=2"}},
		"missing attribute":     {ib, syscall.EINVAL, []string{"open", "qp", "modify state=1 toggle=16"}},
		"surplus attribute":     {ib, syscall.EINVAL, []string{"open", "qp", "modify state=1 toggle=64"}},
		"pkey index":            {ib, syscall.EINVAL, []string{"open", "qp", "connect pkey=1"}},
		"too many reads":        {ib, syscall.EINVAL, []string{"open", "qp", "connect reads=17"}},
		"MTU over the port's":   {smallMTU, syscall.EINVAL, []string{"open", "qp", "connect mtu=4"}},
		"RoCE without GRH":      {roce, syscall.EINVAL, []string{"open", "ah"}},
		"required GRH":          {grhRequired, syscall.EINVAL, []string{"open", "ah global=1", "ah"}},
		"empty GID slot":        {roce, syscall.EINVAL, []string{"open", "ah global=1 sgid=4"}},
		"mixed families":        {roce, syscall.EINVAL, []string{"open", "ah global=1 sgid=3 dgid=fd00::1"}},
		"send before RTS":       {ib, syscall.EINVAL, []string{"open", "qp", "modify state=1", "post"}},
		"receive in reset":      {ib, syscall.EINVAL, []string{"open", "qp", "recv"}},
		"full receive queue":    {ib, syscall.ENOMEM, []string{"open", "qp", "connect", "recv n=512", "recv"}},
		"unpolled send queue":   {ib, syscall.ENOMEM, []string{"open", "qp type=4 depth=4", "connect", "post n=4", "post"}},
		"too much inline":       {ib, syscall.ENOMEM, []string{"open", "qp", "connect", "post flags=8 len=33"}},
		"read on UC":            {ib, syscall.EINVAL, []string{"open", "qp type=3", "connect", "post op=4"}},
		"PD with children":      {ib, syscall.EBUSY, []string{"open", "free what=p"}},
		"CQ with a QP":          {ib, syscall.EBUSY, []string{"open", "qp", "free what=c"}},
		"SRQ with a QP":         {ib, syscall.EBUSY, []string{"open srq=1", "qp", "free what=s"}},
		"channel with a CQ":     {ib, syscall.EBUSY, []string{"open channel=1", "free what=h"}},
		"context with children": {ib, syscall.EBUSY, []string{"open", "free what=x"}},
	} {
		t.Run(name, func(t *testing.T) {
			p, last := lone(t, c.device), len(c.steps)-1
			for _, step := range c.steps[:last] {
				p.do("%s", step)
			}
			p.fails(c.want, "%s", c.steps[last])
			refusals := p.host.Records().Refusals
			equal(t, "recorded refusals", len(refusals), 1)
			equal(t, "recorded errno", refusals[0].Errno, c.want)
		})
	}
}

func TestCompletionStatuses(t *testing.T) {
	ib, slow := standin.MLX5InfiniBand, standin.Options{RoundTrip: time.Millisecond}
	gids := func(a, b standin.GID) func(_, _ *standin.Port) {
		return func(x, y *standin.Port) { x.GIDs, y.GIDs = map[int]standin.GID{3: a}, map[int]standin.GID{7: b} }
	}
	pkeys := func(a, b uint16) func(_, _ *standin.Port) {
		return func(x, y *standin.Port) { x.PKeys, y.PKeys = []uint16{0xffff, a}, []uint16{0xffff, 0, b} }
	}
	routed := gids(standin.V2("198.18.1.1/24"), standin.V2("198.18.2.1/24"))
	for name, c := range map[string]struct {
		setup
		op   standin.Opcode
		args string
		want int
	}{
		"wrong rkey":          {args: "rkey=1", want: remoteAccess},
		"MR without write":    {setup: setup{b: "mr_access=5"}, want: remoteAccess},
		"QP without write":    {setup: setup{b: "qp_access=4"}, want: invalidRequest},
		"wrong lkey":          {args: "lkey=1", want: localProtection},
		"past the buffer":     {args: "len=131073", want: localProtection},
		"short atomic":        {op: standin.FetchAdd, args: "len=4", want: localLength},
		"no receive":          {op: standin.Send, want: rnrExceeded},
		"no receive on UC":    {setup: setup{qpType: standin.UC}, op: standin.Send, want: success},
		"datagram over MTU":   {setup: setup{qpType: standin.UD}, op: standin.Send, args: "len=4097", want: localLength},
		"wrong PSN":           {setup: setup{a: "psn=1"}, want: retryExceeded},
		"MTUs differ":         {setup: setup{a: "mtu=5"}, args: "len=2000", want: invalidRequest},
		"no reads allowed":    {setup: setup{b: "dest_reads=0"}, op: standin.Read, want: invalidRequest},
		"reads over the peer": {setup: setup{options: slow, b: "dest_reads=1"}, op: standin.Read, args: "n=2 flags=0", want: invalidRequest},
		"other network":       {setup: setup{edit: func(_, b *standin.Port) { b.Network = "other" }}, want: retryExceeded},
		"no way back":         {setup: setup{b: "dgid=::ffff:198.18.1.99"}, want: retryExceeded},
		"GID types differ":    {setup: setup{edit: gids(standin.V1("198.18.1.1/24"), standin.V2("198.18.1.2/24"))}, want: retryExceeded},
		"routed":              {setup: setup{edit: routed}, want: success},
		"routed with one hop": {setup: setup{edit: routed, a: "hops=1"}, want: retryExceeded},
		"routed v1":           {setup: setup{edit: gids(standin.V1("198.18.1.1/24"), standin.V1("198.18.2.1/24"))}, want: retryExceeded},
		"by LID":              {setup: setup{profile: ib}, want: success},
		"wrong LID":           {setup: setup{profile: ib, a: "dlid=999"}, want: retryExceeded},
		"LID 0":               {setup: setup{profile: ib, edit: func(_, b *standin.Port) { b.NoLID = true }}, want: retryExceeded},
		"peer requires a GRH": {setup: setup{profile: ib, b: "global=1", edit: func(_, b *standin.Port) { b.GRHRequired = true }}, want: retryExceeded},
		"other IB subnet":     {setup: setup{profile: ib, edit: func(_, b *standin.Port) { b.Address = netip.MustParsePrefix("fec0::/64") }}, want: retryExceeded},
		"same pkey":           {setup: setup{profile: ib, edit: pkeys(0x8042, 0x0042), a: "pkey=1", b: "pkey=2"}, want: success},
		"other pkey":          {setup: setup{profile: ib, edit: pkeys(0x8042, 0x8043), a: "pkey=1", b: "pkey=2"}, want: retryExceeded},
		"two limited members": {setup: setup{profile: ib, edit: pkeys(0x0042, 0x0042), a: "pkey=1", b: "pkey=2"}, want: retryExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			a, _ := connect(t, c.setup)
			a.post(c.op, c.args)
			a.completes(c.want)
		})
	}
}

func TestWritePastTheRegionBreaksBothEnds(t *testing.T) {
	a, b := connect(t, setup{})
	b.do("recv")
	a.post(standin.Write, fmt.Sprintf("addr=%d", b.memory+bufferBytes-8))
	a.completes(success)
	a.post(standin.Write, fmt.Sprintf("addr=%d", b.memory+bufferBytes-7))
	a.completes(remoteAccess)
	equal(t, "event", b.do("async").Value, qpAccessError)
	b.completes(flushed)
}

func TestSilenceCostsEveryRetryAndFlushesTheRest(t *testing.T) {
	a, b := connect(t, setup{a: "timeout=11 channel=1"})
	b.do("free what=q")
	a.do("recv")
	a.do("arm")
	posted := a.post(standin.Write, "n=2 flags=0").Began
	atLeast(t, "three tries", a.do("event").Ended-posted, 3*(4096<<11))
	a.completes(retryExceeded)
	ids := []int{a.completes(flushed).ID, a.completes(flushed).ID}
	equal(t, "flushed a send and a receive", slices.Min(ids)+slices.Max(ids), 1001)
}

func TestRCWaitsForAReceive(t *testing.T) {
	a, b := connect(t, setup{a: "rnr=7"})
	a.post(standin.Send, "")
	a.fails(syscall.ENOENT, "poll ms=10")
	b.do("recv")
	b.completes(success)
	a.completes(success)
}

func TestDatagramChecks(t *testing.T) {
	a, b := connect(t, setup{profile: standin.EFA, qpType: standin.UD})
	a.post(standin.Send, "")
	b.do("recv len=47")
	a.post(standin.Send, "qkey=8")
	equal(t, "received with no receive or the wrong qkey", len(b.drain()), 0)
	a.post(standin.Send, "")
	b.completes(localLength) // no room for the 40 bytes
}

func TestCompletionQueueOverrun(t *testing.T) {
	a, _ := connect(t, setup{a: "cqe=4"})
	a.post(standin.Read, "n=5")
	equal(t, "event", a.do("async").Value, cqError)
	a.fails(syscall.EOVERFLOW, "poll")
}

func TestUnacknowledgedEventBlocksDestruction(t *testing.T) {
	t.Parallel()
	a, _ := connect(t, setup{a: "channel=1"})
	a.do("arm")
	a.post(standin.Read, "")
	a.do("event ack=0")
	a.begin("free what=qc")
	waitFor(t, "the note", func() bool { return len(a.host.Records().Refusals) > 0 })
	equal(t, "errno", a.host.Records().Refusals[0].Errno, syscall.EDEADLK)
	equal(t, "live CQs", a.host.Live().CQs, 1)
}
