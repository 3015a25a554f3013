//go:build cgo

package verbs

import (
	"errors"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// defaultInline is the largest message of a latency test that is inlined unasked, as in perftest.
const defaultInline = 220

var qpTypes = map[spec.Transport]ibverbs.QPType{spec.RC: ibverbs.RC, spec.UC: ibverbs.UC, spec.UD: ibverbs.UD}

func (e *end) buildLanes() (err error) {
	s, w := e.job.Spec, e.work
	attr := ibverbs.QPAttr{Type: qpTypes[s.Transport], SendCQ: e.parts.CQ, RecvCQ: e.parts.CQ, SRQ: e.parts.SRQ,
		SendDepth: w.SendDepth(), RecvDepth: max(1, w.Receives()), RecvSegments: w.Segments()}
	if attr.Algorithm, err = e.algorithm(); err != nil {
		return err
	}
	attr.Inline = int(s.Inline.Value)
	if !s.Inline.Set && s.Test.Latency() && (w.Sends() || w.Writes()) && w.Size <= defaultInline && !w.OnGPU {
		attr.Inline = w.Size
	}
	for range w.Lanes() {
		qp, err := e.newQP(&attr)
		if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
			return e.unsupported("cannot make such a %s queue pair (%v). Try another transport.", s.Transport, err)
		}
		if err != nil {
			return err
		}
		if err := qp.Init(e.binding.From.Number, e.binding.PKeyIndex, e.qpAccess()); err != nil {
			return err
		}
		e.parts.QPs, e.self.QPs = append(e.parts.QPs, qp), append(e.self.QPs, qp.Number)
	}
	e.parts.Inline = w.Size <= attr.Inline
	return nil
}

// qpAccess on iWARP is what the kernel's connection manager gives every QP: there a read is answered,
// and a connection opened, by a read or write. The regions still allow only what the test needs.
func (e *end) qpAccess() ibverbs.Access {
	if e.binding.Port.LinkLayer == spec.IWARP {
		return e.remoteAccess() | ibverbs.RemoteRead | ibverbs.RemoteWrite
	}
	return e.remoteAccess()
}

// newQP lowers attr.Inline to what the adapter takes, unless it was asked for. No attribute gives that
// limit, and providers tell it by a smaller grant or by a refusal with any errno, so it is found by trying.
func (e *end) newQP(attr *ibverbs.QPAttr) (*ibverbs.QP, error) {
	asked, exact := attr.Inline, e.job.Spec.Inline.Set
	qp, err := e.domain.NewQP(*attr)
	switch {
	case err == nil:
		attr.Inline = min(asked, qp.Inline)
	case asked == 0:
		return nil, err
	default:
		attr.Inline = 0
		if qp, err = e.domain.NewQP(*attr); err != nil || !exact {
			return qp, err
		}
		attr.Inline = sort.Search(asked-1, func(n int) bool {
			attr.Inline = n + 1
			_, err := e.domain.NewQP(*attr)
			return err != nil
		})
	}
	if exact && attr.Inline < asked {
		return nil, e.unsupported("inlines at most %d bytes, and inline is %d.", attr.Inline, asked)
	}
	return qp, nil
}

var algorithms = map[spec.CongestType]ibverbs.Algorithms{spec.DCQCN: ibverbs.DCQCN, spec.LDCP: ibverbs.LDCP, spec.HC3: ibverbs.HC3, spec.DIP: ibverbs.DIP}

func (e *end) algorithm() (ibverbs.Algorithms, error) {
	asked := e.job.Spec.CongestType
	if !asked.Set {
		return 0, nil
	}
	switch has, err := e.lease.Context.Algorithms(); {
	case errors.Is(err, ibverbs.ErrNoHNSLibrary):
		return 0, e.unsupported("cannot take congest_type: %v. It comes with rdma-core 51 and later, and serves only hns adapters.", err)
	case err != nil:
		return 0, e.unsupported("is not an hns adapter, and only those take congest_type.")
	case has&algorithms[asked.Value] == 0:
		var names []string
		for name, bit := range algorithms {
			if has&bit != 0 {
				names = append(names, string(name))
			}
		}
		sort.Strings(names)
		return 0, e.unsupported("lacks %s. It has %v.", asked.Value, names)
	}
	return algorithms[asked.Value], nil
}
