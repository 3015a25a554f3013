// Package foreign turns the command lines of perftest, qperf and rds-stress into those of the probe command.
package foreign

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// line is one command line on its way.
type line struct {
	flags flagSet
	words []word
	// kind has the test and the transport. They are empty where the line does not settle them.
	kind spec.Spec
	// ofPerftest says that the line names one of perftest's programs, or asks for its output.
	ofPerftest bool

	out      []word
	notes    []string
	refusals []string
	// runnable is the line as it was typed, with what is refused replaced.
	runnable []string
}

// Translate rewrites the arguments of the probe command, whose flags are own. The notes tell of flags that have no effect.
// The error names all that is refused, and gives a line that runs.
func Translate(args []string, own []Flag) (translated, notes []string, err error) {
	l := &line{flags: slices.Concat(own, flagsOf(converted, noted, leftOut))}
	l.words, err = l.flags.split(args)
	if err != nil {
		return nil, nil, err
	}
	l.findKind()
	for _, w := range l.words {
		refused := len(l.refusals)
		l.take(w)
		if len(l.refusals) == refused {
			l.runnable = append(l.runnable, w.typed...)
		}
	}
	if len(l.refusals) > 0 {
		return nil, nil, &Refusal{l.refusals, l.runnable}
	}
	if l.ofPerftest {
		l.dropOverridden()
	}
	for _, w := range l.out {
		translated = append(translated, w.arguments()...)
	}
	return translated, l.notes, nil
}

// Refusal is the error of a line that asks for what is not done here.
type Refusal struct {
	reasons, runnable []string
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func (r *Refusal) Error() string {
	quoted := slices.Clone(r.runnable)
	for i, arg := range quoted {
		if !plainWord.MatchString(arg) {
			quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(r.reasons, ".\n") + ".\nThe nearest line that runs is:\n  fabric_exporter probe " + strings.Join(quoted, " ")
}

// last finds the last word that has a flag, under any of its spellings.
func (l *line) last(long string) (word, bool) {
	wanted := l.flags.named(long)
	for _, w := range slices.Backward(l.words) {
		if w.flag != nil && (w.flag == wanted || (w.flag.Option != "" && w.flag.Option == wanted.Option)) {
			return w, true
		}
	}
	return word{}, false
}

func (l *line) has(long string) bool {
	_, found := l.last(long)
	return found
}

func (l *line) valueOf(long string) string {
	w, _ := l.last(long)
	return w.value
}

func (l *line) findKind() {
	program := strings.ToLower(l.valueOf("test"))
	l.ofPerftest = strings.HasPrefix(program, "ib_") || l.valueOf("format") == "perftest"
	values := spec.Values{}
	for _, name := range []string{"test", "transport"} {
		if l.has(name) {
			values[name] = l.valueOf(name)
		}
	}
	if asked, err := spec.Parse(values); err == nil && (asked.Test != "" || !l.has("module")) {
		l.kind, _ = asked.Resolve(spec.Spec{}) // the command reports the error
	}
}

func (l *line) take(w word) {
	switch {
	case w.flag == nil:
		l.out = append(l.out, w)
	case w.flag.rule == nil:
		l.takeOwn(w)
	case w.flag.rule.refused:
		l.refuse(w, w.flag.rule.text, strings.Fields(strings.ReplaceAll(w.flag.rule.instead, "VALUE", w.value))...)
	case w.flag.TakesValue && !w.valued:
		l.reject(w, errors.New("it needs a value"))
	case !w.flag.TakesValue && w.valued:
		l.reject(w, errors.New("it takes no value"))
	case w.flag.rule.convert != nil:
		w.flag.rule.convert(l, w)
	default:
		l.ignore(w, w.flag.rule.text)
	}
}

// set gives one of the command's own flags a value, on behalf of w. A problem is reported under the spelling of w.
func (l *line) set(w word, long, value string) (ok bool) {
	own := word{typed: w.typed, flag: l.flags.named(long), value: value, valued: true}
	var problem error
	if own.flag.Option != "" {
		problem = l.problemOf(own.flag.Option, value)
	}
	l.pass(own, problem)
	return problem == nil
}

func (l *line) ignore(w word, why string) {
	l.notes = append(l.notes, fmt.Sprintf("%s has no effect: %s.", w, why))
}

func (l *line) refuse(w word, why string, instead ...string) {
	l.refusals = append(l.refusals, fmt.Sprintf("%s is not supported: %s", w, why))
	if len(instead) > 0 && strings.HasPrefix(instead[0], "--") && l.has(instead[0][2:]) {
		return
	}
	l.runnable = append(l.runnable, instead...)
}

// reject is for a flag that is known, and has a bad value.
func (l *line) reject(w word, problem error) {
	if e, ok := errors.AsType[*spec.OptionError](problem); ok {
		problem = errors.New(e.Problem)
	}
	l.refusals = append(l.refusals, fmt.Sprintf("%s: %v", w, problem))
}
