package discovery

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// maxListSize bounds a file or an HTTP reply. 10,000 hosts with ten labels each take a tenth of it.
	maxListSize = 32 * spec.MiB
	// largeList is the size from which only one list at a time is read.
	largeList = 256 * spec.KiB

	// These bound all sources together. Any one list within its own limits fits.
	maxAllHosts = 250_000
	maxAllText  = 64 * spec.MiB
)

var (
	errTooLarge = fmt.Errorf("it is over the limit of %s", maxListSize)
	errNoRoom   = fmt.Errorf("all sources together are over the limit of %d hosts, or of %s in names and labels", maxAllHosts, maxAllText)
)

// size is what a list keeps in memory.
type size struct {
	hosts int
	text  spec.Size // names, and each distinct set of labels once
}

func (s size) plus(other size) size { return size{s.hosts + other.hosts, s.text + other.text} }

func (s size) fits() bool { return s.hosts <= maxAllHosts && s.text <= maxAllText }

// room is one source's access to the memory that all sources share.
type room struct {
	*reader
	// claim asks for the source's lists to be of this size from now on.
	claim func(size) error
}

// reader takes the sources' lists in turn, because reading one takes several times the memory that it then keeps.
type reader struct {
	large   chan struct{} // holds a token while a large list is read
	parsing sync.Mutex
}

func newReader() *reader { return &reader{large: make(chan struct{}, 1)} }

// read hands a list to parse as UTF-8, with lines that end in \n. Its length is -1 if it is not known.
func (r *reader) read(ctx context.Context, from io.Reader, length int64, parse func(text []byte)) error {
	if length > int64(maxListSize) {
		return errTooLarge
	}
	limited := &io.LimitedReader{R: from, N: int64(maxListSize) + 1}
	decoded := transform.NewReader(limited, unicode.BOMOverride(transform.Nop))
	var text bytes.Buffer
	if _, err := text.ReadFrom(io.LimitReader(decoded, int64(largeList))); err != nil {
		return err
	}
	if text.Len() == int(largeList) {
		select {
		case r.large <- struct{}{}:
		case <-ctx.Done():
			return fmt.Errorf("waiting for another large list to be read: %w", ctx.Err())
		}
		// A read that hangs, as on a dead NFS mount, keeps the other lists waiting only until its time is up.
		release := sync.OnceFunc(func() { <-r.large })
		defer release()
		defer context.AfterFunc(ctx, release)()
		if length < 0 {
			length = int64(maxListSize) // pages that are not written to take no memory
		}
		text.Grow(int(length) + bytes.MinRead)
		if _, err := text.ReadFrom(decoded); err != nil {
			return err
		}
	}
	if limited.N == 0 {
		return errTooLarge
	}
	r.parsing.Lock()
	defer r.parsing.Unlock()
	parse(unixLines(text.Bytes()))
	return nil
}

// unixLines turns \r\n and \r into \n, in place.
func unixLines(text []byte) []byte {
	out := text[:0]
	for {
		line, rest, found := bytes.Cut(text, []byte("\r"))
		out = append(out, line...)
		if !found {
			return out
		}
		out = append(out, '\n')
		text = bytes.TrimPrefix(rest, []byte("\n"))
	}
}
