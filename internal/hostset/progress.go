package hostset

import (
	"fmt"
	"io"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// progress tells how far accept has come. A terminal gets one line that is written over, and a log a new one every few seconds.
type progress struct {
	w           io.Writer
	terminal    bool
	start       time.Time
	done, total int
	shownAt     time.Time
}

// step announces the next round.
func (p *progress) step(what string) {
	text := fmt.Sprintf("Round %d of %d: %s", p.done+1, p.total, what)
	if p.done > 0 {
		left := time.Since(p.start) / time.Duration(p.done) * time.Duration(p.total-p.done)
		text += ", about " + phrase.Age(left) + " left"
	}
	p.done++
	p.show(text)
}

// aside announces work that no round accounts for.
func (p *progress) aside(what string, done, total int) {
	p.show(fmt.Sprintf("Retest %d of at most %d: %s", done+1, total, what))
}

func (p *progress) show(text string) {
	const betweenLines = 2 * time.Second
	switch {
	case p.terminal:
		fmt.Fprint(p.w, "\r\x1b[K", text)
	case time.Since(p.shownAt) >= betweenLines:
		fmt.Fprintln(p.w, text)
		p.shownAt = time.Now()
	}
}

func (p *progress) end() {
	if p.terminal {
		fmt.Fprint(p.w, "\r\x1b[K")
	}
}
