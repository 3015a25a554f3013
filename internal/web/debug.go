package web

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/fabric-exporter/fabric_exporter/collector/result"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// debugLog keeps the start of one probe's log. A worker may still write to it after the probe has ended.
type debugLog struct {
	mu      sync.Mutex
	text    []byte
	dropped int // lines
}

func (l *debugLog) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *debugLog) Write(line []byte) (int, error) {
	const largest = 256 << 10
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped > 0 || len(l.text)+len(line) > largest {
		l.dropped++
	} else {
		l.text = append(l.text, line...)
	}
	return len(line), nil
}

func (l *debugLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped > 0 {
		return fmt.Sprintf("%s(and %d more lines)\n", l.text, l.dropped)
	}
	return string(l.text)
}

// explain writes the reply to debug=true.
func explain(w io.Writer, request probe.Request, r spec.Result, log *debugLog) {
	fmt.Fprintf(w, "%s over %s to %s ", request.Spec.Test, request.Spec.Transport, request.Target)
	switch f := r.Failure; {
	case f == nil && r.Unjudged != "":
		fmt.Fprintln(w, "ran, and has no verdict.")
	case f == nil:
		fmt.Fprintln(w, "passed.")
	default:
		blame := "That says nothing about the fabric."
		if r.FabricFault() {
			blame = "That is a fault of the fabric."
		}
		fmt.Fprintf(w, "failed: %s (%s). %s\n%s\n", f.Reason, f.Side, blame, f.Advice)
	}
	if r.Unjudged != "" {
		fmt.Fprintln(w, "Not judged:", r.Unjudged)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, "Note:", note)
	}

	fmt.Fprintln(w, "\nOptions:")
	values := request.Spec.Values()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(w, "%s: %s\n", name, values[name])
	}
	fmt.Fprintf(w, "\nLog:\n%s\nResult:\n", log)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(r); err != nil {
		fmt.Fprintln(w, err)
	}
	fmt.Fprintln(w, "\nMetrics:")
	if err := result.WriteText(w, result.New(r, nil)); err != nil {
		fmt.Fprintln(w, err)
	}
}
