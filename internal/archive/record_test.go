package archive

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
)

// scrapes writes a series as promtool does: a value every 15 s from the epoch, and _ where it is missing.
func (r *record) scrapes(name string, labels model.Metric, values string) {
	s := &model.SampleStream{Metric: labels}
	for i, text := range strings.Fields(values) {
		var v float64
		if _, err := fmt.Sscan(text, &v); err == nil {
			s.Values = append(s.Values, model.SamplePair{Timestamp: model.TimeFromUnix(int64(15 * i)), Value: model.SampleValue(v)})
		}
	}
	r.series[name] = append(r.series[name], s)
}

// The queries themselves are tested with a real Prometheus.
func TestWhatHappenedBetweenScrapesIsNotLost(t *testing.T) {
	const always = "8 8 8 8 8 8 8 8 8"
	port := model.Metric{"device": "mlx5_0", "port": "1"}
	for name, c := range map[string]struct {
		judged string
		add    func(*record)
		want   string
	}{
		"nothing":          {always, func(*record) {}, ""},
		"a reboot":         {"8 8 8 _ _ 0 8 8 8", func(*record) {}, "gap 30-90"},
		"a dead host":      {"8 8 8", func(*record) {}, "gap 30-125"},
		"a quick restart":  {always, func(r *record) { r.scrapes(startTime, nil, "1 1 1 40 40") }, "gap 30-45"},
		"an unjudged port": {always, func(r *record) { r.scrapes(unjudgedAlarm, port, "_ _ _ 1 1") }, "gap 20-75"},
		"a brief fault":    {always, func(r *record) { r.scrapes(incidentCount, port, "2 2 3 3 0") }, "unknown 15-30"},
		"a blackout": {always, func(r *record) {
			r.scrapes(incidentCount, port, "2 2 3 3")
			r.scrapes(blackoutAlarm, model.Metric{"device": "mlx5_0", "port": "1", "since": "1970-01-01 00:00:17 UTC"}, "_ _ 3 3 3")
		}, "no_answer 17-20"},
		"two faults, of which one lasts": {always, func(r *record) {
			r.scrapes(faultStart, model.Metric{"device": "mlx5_0", "port": "1", "cause": "down"}, "_ 9 9 _ _ _ _ 100 100")
		}, "down 9-45, down 100-"},
	} {
		r := &record{name: "a", series: map[string][]*model.SampleStream{}}
		r.scrapes(judgedPairs, nil, c.judged)
		c.add(r)
		report := r.report(time.Unix(0, 0), time.Unix(125, 0), true)
		var got []string
		for _, gap := range report.Unjudged {
			got = append(got, fmt.Sprintf("gap %d-%d", gap.From.Unix(), gap.To.Unix()))
		}
		for _, i := range report.Incidents {
			span := fmt.Sprintf("%s %d-%d", i.Cause, i.Start.Unix(), max(i.End.Unix(), 0))
			got = append(got, strings.TrimSuffix(span, "-0")+map[bool]string{true: "-"}[i.End.IsZero()])
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s gives %q", name, got)
		}
	}
}
