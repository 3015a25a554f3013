package pairs

import (
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

func TestRisingCountersMakeFewSeries(t *testing.T) {
	labels, texts, start := evidenceLabels{}, map[string]bool{}, time.Unix(1e9, 0)
	for scrape := range 240 { // an hour
		now := start.Add(time.Duration(scrape) * 15 * time.Second)
		alarm := fabric.Alarm{Since: start, Clues: fabric.Clues{Errors: fabric.Errors{fabric.CRCErrors: float64(scrape)}}}
		texts[labels.of(alarmFault, alarm, now)] = true
		labels.forgetEnded(now)
	}
	if len(texts) > 15 || !texts["CRC errors +1."] || !texts["CRC errors +224."] {
		t.Errorf("the label was %v", texts)
	}
	if labels.forgetEnded(start); len(labels) != 0 {
		t.Errorf("an alarm that has ended is kept: %v", labels)
	}
}
