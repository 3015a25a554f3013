package pairs

import (
	"maps"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// evidenceLabels slows the changes of the label evidence. Each is a new series, and counters would change it at every scrape.
type evidenceLabels map[evidenceKey]shownEvidence

type evidenceKey struct {
	family *family
	port   fabric.Endpoint
	since  time.Time
}

type shownEvidence struct {
	text                 string
	first, worded, asked time.Time
}

// of words an alarm's clues anew each time that the alarm's age has doubled, and at least every 10 minutes.
func (e evidenceLabels) of(f *family, a fabric.Alarm, now time.Time) string {
	const longest = 10 * time.Minute
	key := evidenceKey{f, a.Endpoint, a.Since}
	shown, known := e[key]
	if !known {
		shown.first = now
	}
	if shown.text == "" || now.Sub(shown.worded) >= min(shown.worded.Sub(shown.first), longest) {
		shown.text, shown.worded = phrase.Evidence(a.Clues), now
	}
	shown.asked = now
	e[key] = shown
	return shown.text
}

// forgetEnded drops the alarms that this scrape did not have.
func (e evidenceLabels) forgetEnded(now time.Time) {
	maps.DeleteFunc(e, func(_ evidenceKey, shown shownEvidence) bool { return !shown.asked.Equal(now) })
}
