package hostlist

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numbered finds the last number of a name's first label, so that a domain stays whole.
var numbered = regexp.MustCompile(`^([^.:]*[^.:0-9])([0-9]{1,9})([^.:0-9]*(?:\.[^:]*)?)$`)

// Compress writes names as a Slurm range, such as gpu[002,004-006]. [Expand] gives the same names back, each once.
func Compress(names []string) string {
	type stem struct{ before, after string }
	numbers := map[stem][]string{}
	var items []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if m := numbered.FindStringSubmatch(name); m != nil {
			s := stem{m[1], m[3]}
			numbers[s] = append(numbers[s], m[2])
		} else {
			items = append(items, name)
		}
	}
	for s, list := range numbers {
		if len(list) == 1 {
			items = append(items, s.before+list[0]+s.after)
		} else {
			items = append(items, s.before+"["+runs(list)+"]"+s.after)
		}
	}
	slices.Sort(items)
	return strings.Join(items, ",")
}

// runs joins the numbers that follow each other and are padded alike.
func runs(numbers []string) string {
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	var parts []string
	for len(numbers) > 0 {
		first, _ := strconv.Atoi(numbers[0]) // it has at most nine digits
		n := 1
		for n < len(numbers) && numbers[n] == fmt.Sprintf("%0*d", len(numbers[0]), first+n) {
			n++
		}
		part := numbers[0]
		if n > 1 {
			part += "-" + numbers[n-1]
		}
		parts, numbers = append(parts, part), numbers[n:]
	}
	return strings.Join(parts, ",")
}
