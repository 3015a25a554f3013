package fabric

import (
	"bytes"
	"encoding/json"
	"testing"
)

// FuzzReport reads reports as another host would send them. Whatever is read can be blamed, and survives being written again.
func FuzzReport(f *testing.F) {
	f.Add([]byte(`[{"host":"a","time":"2027-01-04T09:00:00Z","ports":[{"device":"d","port":1,"healthy":false,"cause":"loss","direction":"in"}],
		"incidents":[{"host":"a","device":"d","port":1,"cause":"loss","start":"2027-01-04T08:59:00Z","worst_loss_ratio":0.05}]}]`))
	f.Add([]byte(`[{"host":"a","ports":[{"device":"d","port":1,"healthy":false,"shared_with":{"host":"b","device":"d","port":1}}],
		"pairs":[{"peer":"b","peer_device":"d","peer_port":1,"state":"failing"}],"peer_faults":[{"host":"b","device":"d","port":1,"cause":"silent"}]}]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var reports, again []Report
		if json.Unmarshal(text, &reports) != nil {
			return
		}
		for _, s := range Blame(reports) {
			if len(s.Ports) == 0 {
				t.Errorf("a suspect without a port: %+v", s)
			}
		}
		first, err := json.Marshal(reports)
		if err != nil {
			return // time.Time reads some zones that it does not write
		}
		if err := json.Unmarshal(first, &again); err != nil {
			t.Fatalf("%s: %v", first, err)
		}
		if second, _ := json.Marshal(again); !bytes.Equal(first, second) {
			t.Errorf("%s\nbecomes\n%s", first, second)
		}
	})
}
