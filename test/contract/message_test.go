package contract_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

var (
	// fresh matches the fields that name something of one run: a token, a queue, a buffer, a socket, its pings, or what the initiator settled for it.
	fresh = regexp.MustCompile(`^\.(token|qp|calm|arrived|(timeout|duration)_ns|start_id|holds\.(start_id|dir)|offer\.shape|(offer|answer)\.(qps|psn|addr|rkey|port))($|\.)`)
	// varying matches the further fields whose values may differ: figures, and words for people.
	varying = regexp.MustCompile(`^\.(tally\.|version$|failure\.advice$)`)
	// occasional matches the fields that come and go with the machine's load, or with whether a daemon has judged its port yet.
	occasional = regexp.MustCompile(`^\.(account$|lag\.|stalled$|tally\.cpu_cores$)`)
)

// members returns the parts of an object or a list, and nil for any other value.
func members(value json.RawMessage) map[string]json.RawMessage {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	if json.Unmarshal(value, &object) != nil && json.Unmarshal(value, &list) == nil {
		object = map[string]json.RawMessage{}
		for i, item := range list {
			object[fmt.Sprint(i)] = item
		}
	}
	return object
}

// leaves returns the text of each plain value by its path, such as .offer.qps.0.
func leaves(body json.RawMessage) map[string]string {
	parts := members(body)
	if parts == nil && len(body) > 0 {
		return map[string]string{"": string(body)}
	}
	found := map[string]string{}
	for key, part := range parts {
		for path, text := range leaves(part) {
			found["."+key+path] = text
		}
	}
	return found
}

// revive returns a recorded message, with the live one's values where those belong to one run.
func revive(t *testing.T, old, live message) message {
	var splice func(at string, old, live json.RawMessage) json.RawMessage
	splice = func(at string, old, live json.RawMessage) json.RawMessage {
		var object map[string]json.RawMessage
		switch {
		case fresh.MatchString(at) && live != nil:
			return live
		case json.Unmarshal(old, &object) != nil:
			return old
		}
		for key, part := range object {
			object[key] = splice(at+"."+key, part, members(live)[key])
		}
		spliced, err := json.Marshal(object)
		if err != nil {
			t.Error(err)
		}
		return spliced
	}
	return message{old.Headers, splice("", old.Body, live.Body)}
}

// holds fails the test unless today's message tells an earlier release all that the recorded one did.
func holds(t *testing.T, what string, then, now message) {
	t.Helper()
	for name, want := range then.Headers {
		if got := now.Headers[name]; got != want {
			t.Errorf("%s has %s: %q, and an earlier release expects %q", what, name, got, want)
		}
	}
	values := leaves(now.Body)
	for path, want := range leaves(then.Body) {
		got, present := values[path]
		sameType := present && strings.HasPrefix(got, `"`) == strings.HasPrefix(want, `"`)
		if got != want && !occasional.MatchString(path) && (!sameType || !fresh.MatchString(path) && !varying.MatchString(path)) {
			t.Errorf("%s has %s = %s, and an earlier release expects %s", what, path, got, want)
		}
	}
}
