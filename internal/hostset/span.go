package hostset

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// ParseTime reads "now", a time ago such as -10m or -2d, Unix seconds, RFC 3339, or a date and a time in now's zone. A time alone is its latest occurrence.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "now" {
		return now, nil
	}
	if length, ago := strings.CutPrefix(strings.TrimPrefix(text, "now"), "-"); ago {
		if d, err := model.ParseDuration(length); err == nil {
			return now.Add(-time.Duration(d)), nil
		}
		if d, err := time.ParseDuration(length); err == nil {
			return now.Add(-d), nil
		}
	}
	const shortestUnixTime = 1e9
	if seconds, err := strconv.ParseInt(text, 10, 36); err == nil && seconds >= shortestUnixTime {
		return time.Unix(seconds, 0).In(now.Location()), nil
	}
	dated := strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05 UTC", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		zone := now.Location()
		if strings.HasSuffix(layout, "UTC") { // as alerts write it
			zone = time.UTC
		}
		if t, err := time.ParseInLocation(layout, dated, zone); err == nil {
			return t.In(now.Location()), nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, text); err == nil {
			t := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write now, -10m, 04:53, 2027-01-02T04:53:05, or RFC 3339 with a zone", text)
}
