package paths

// second counts from the start of a Book, from 1. 0 is never.
type second int32

// Each change of path adds changeDoubt to a leg's doubt, and each trace that agrees takes 1 away.
// So two changes in a row make it unstable, and one does not.
const (
	changeDoubt   = 2
	unstableDoubt = 4
	mostDoubt     = 8
)

// leg is what is known of one direction of one flow.
type leg struct {
	// held is the best trace so far. It stays while the leg is untraced, to compare the next with.
	held     Path
	untraced Untraced
	// version is the Book's at the last change of what [leg.path] returns.
	version uint32
	// tracedAt is when the latest trace began that gave or confirmed held. triedAt is the same for any trace.
	tracedAt, triedAt second
	// heldSince is when held last changed. Loss from before then was on another path, or may have been.
	heldSince second
	// losingSince is the first loss after a whole window without any, and lostAt the latest.
	losingSince, lostAt second
	// unchecked counts the pings lost since the latest trace.
	unchecked uint16
	doubt     uint8
	unstable  bool
}

// path returns what the leg may be blamed along.
func (l *leg) path() Path {
	if l.untraced != "" {
		return ""
	}
	return l.held
}

func (l *leg) losing(now second) bool { return l.lostAt != 0 && now-l.lostAt < windowSeconds }

func (l *leg) lose(count uint64, now second) {
	if !l.losing(now) {
		l.losingSince, l.unchecked = now, 0
	}
	l.lostAt, l.unchecked = now, uint16(min(uint64(l.unchecked)+count, 1<<16-1))
}

// learn takes a trace that began at one time and ended at another. It reports whether the route has changed.
func (l *leg) learn(t Trace, began, now second) (rerouted bool) {
	l.triedAt = began
	switch {
	case t.Path == "" && t.Untraced == "":
		return false
	case t.Path == "":
		l.held, l.untraced, l.tracedAt, l.unchecked = "", t.Untraced, began, 0
		return false
	}
	l.tracedAt, l.unchecked = began, 0
	rerouted = l.held != "" && l.held != t.Path && l.held.contradicts(t.Path)
	if rerouted {
		l.doubt = min(l.doubt+changeDoubt, mostDoubt)
	} else if l.doubt > 0 {
		l.doubt--
	}
	l.unstable = l.doubt >= unstableDoubt || (l.unstable && l.doubt > 0)

	stoppedShort := l.held.Complete() && !t.Path.Complete()
	if l.held != t.Path && !stoppedShort && (rerouted || t.Path.answers() > l.held.answers()) {
		if l.held != "" {
			l.heldSince = now
		}
		l.held = t.Path
	}
	switch {
	case l.held.answers() == 0:
		l.untraced = NoAnswer
	case l.unstable, rerouted && stoppedShort: // the held path is wrong, and the new one is not known to its end
		l.untraced = Unstable
	case l.untraced == Unstable && t.Path != l.held: // a trace that stops short does not restore it
	default:
		l.untraced = ""
	}
	return rerouted
}
