package foreign

import (
	"fmt"
	"slices"
	"strings"
)

// Flag is one flag, of the probe command or of another tool.
type Flag struct {
	Long       string
	Short      rune // or 0
	TakesValue bool
	// Option is the name of the probe's option that it sets, if any.
	Option string

	rule *rule // nil for the command's own
}

// word is a flag with its value, or any other argument.
type word struct {
	typed []string
	flag  *Flag // nil for a target, or a flag that nobody knows
	value string
	// valued is false for a switch without "=", and for a flag whose value is missing.
	valued bool
}

func (w word) String() string { return strings.Join(w.typed, " ") }

// arguments writes the word as the command's own parser takes it.
func (w word) arguments() []string {
	switch {
	case w.flag == nil:
		return w.typed
	case w.valued:
		return []string{"--" + w.flag.Long + "=" + w.value}
	}
	return []string{"--" + w.flag.Long}
}

type flagSet []Flag

func (s flagSet) find(matches func(Flag) bool) *Flag {
	if i := slices.IndexFunc(s, matches); i >= 0 {
		return &s[i]
	}
	return nil
}

func (s flagSet) named(long string) *Flag { return s.find(func(f Flag) bool { return f.Long == long }) }

// abbreviated returns nil for a prefix of no flag. perftest's flags come first, so that a prefix means what it does there.
func (s flagSet) abbreviated(prefix string) (*Flag, error) {
	var ofPerftest, others []*Flag
	for i, f := range s {
		switch {
		case !strings.HasPrefix(f.Long, prefix):
		case f.ofPerftest():
			ofPerftest = append(ofPerftest, &s[i])
		default:
			others = append(others, &s[i])
		}
	}
	found := ofPerftest
	if len(found) == 0 {
		found = others
	}
	if len(found) == 0 {
		return nil, nil
	}
	var names []string
	for _, f := range found {
		names = append(names, "--"+f.Long)
	}
	if slices.ContainsFunc(found[1:], func(f *Flag) bool { return f.Option == "" || f.Option != found[0].Option }) {
		return nil, fmt.Errorf("--%s is ambiguous: write %s", prefix, strings.Join(names, " or "))
	}
	return found[0], nil
}

// split reads args as getopt_long does.
func (s flagSet) split(args []string) (words []word, err error) {
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			return append(words, word{typed: append([]string{arg}, args...)}), nil
		case strings.HasPrefix(arg, "--"):
			long, err := s.long(arg)
			if err != nil {
				return nil, err
			}
			words = append(words, long)
		case len(arg) > 1 && arg[0] == '-':
			words = append(words, s.letters(arg)...)
		default:
			words = append(words, word{typed: []string{arg}})
		}
		last := &words[len(words)-1]
		if last.flag != nil && last.flag.TakesValue && !last.valued && len(args) > 0 && !strings.HasPrefix(args[0], "--") {
			last.typed, last.value, last.valued = append(last.typed, args[0]), args[0], true
			args = args[1:]
		}
	}
	return words, nil
}

func (s flagSet) long(arg string) (w word, err error) {
	name, value, valued := strings.Cut(arg[2:], "=")
	w = word{typed: []string{arg}, value: value, valued: valued}
	if name == "" {
		return w, nil
	}
	w.flag = s.named(name)
	if w.flag == nil {
		w.flag, err = s.abbreviated(name)
	}
	return w, err
}

// letters parts a cluster, such as -FbD10.
func (s flagSet) letters(arg string) (words []word) {
	for i, letter := range arg[1:] {
		rest := arg[1+i:]
		flag := s.find(func(f Flag) bool { return f.Short == letter })
		if flag == nil {
			return append(words, word{typed: []string{"-" + rest}})
		}
		if flag.TakesValue {
			return append(words, word{typed: []string{"-" + rest}, flag: flag, value: rest[1:], valued: len(rest) > 1})
		}
		words = append(words, word{typed: []string{"-" + rest[:1]}, flag: flag})
	}
	return words
}
