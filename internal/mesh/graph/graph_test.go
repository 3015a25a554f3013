package graph

import (
	"fmt"
	"slices"
	"testing"
)

type layout struct {
	name string
	rack func(host int) string
}

var layouts = []layout{
	{"racks of 32", func(i int) string { return fmt.Sprint(i / 32) }},
	{"no racks", func(int) string { return "" }},
	{"racks of 2", func(i int) string { return fmt.Sprint(i / 2) }},
	{"one host apart", func(i int) string { return fmt.Sprint(min(i, 1)) }},
	{"half without a rack", func(i int) string { return []string{"", "a", "", "b"}[i%4] }},
}

func fleet(n int, l layout) []Node {
	hosts := make([]Node, n)
	for i := range hosts {
		hosts[i] = NewNode(fmt.Sprintf("gpu%05d", i), l.rack(i))
	}
	return hosts
}

func edges(hosts []Node, rail string, fanout int) map[[2]int]bool {
	all := map[[2]int]bool{}
	for from, host := range hosts {
		for _, to := range Neighbours(host, hosts, rail, fanout) {
			all[[2]int{from, to}] = true
		}
	}
	return all
}

func differences(a, b map[[2]int]bool) int {
	both := 0
	for edge := range a {
		if b[edge] {
			both++
		}
	}
	return len(a) + len(b) - 2*both
}

func simulate(t *testing.T, n, fanout int, l layout) {
	t.Helper()
	name := fmt.Sprintf("%d hosts, fanout %d, %s", n, fanout, l.name)
	hosts := fleet(n, l)
	graph, degree := edges(hosts, "r0", fanout), min(fanout, n-1)
	in, out, reached := make([]int, n), make([]int, n), map[uint64]bool{}
	for edge := range graph {
		from, to := edge[0], edge[1]
		if from == to {
			t.Fatalf("%s: host %d probes itself", name, from)
		}
		out[from]++
		in[to]++
		reached[hosts[to].rack] = reached[hosts[to].rack] || hosts[from].rack != hosts[to].rack
	}
	if slices.Min(out) != degree || slices.Max(out) != degree {
		t.Errorf("%s: hosts probe %d to %d others", name, slices.Min(out), slices.Max(out))
	}
	if least, most := slices.Min(in), slices.Max(in); 2*least < degree || 2*most > 3*fanout || l.name == "no racks" && least != most {
		t.Errorf("%s: hosts are probed by %d to %d others", name, least, most)
	}
	for rack, ok := range reached {
		if !ok && len(reached) > 1 {
			t.Errorf("%s: rack %x is not reached from outside", name, rack)
		}
	}
	if moved := differences(graph, edges(hosts[:n-1], "r0", fanout)); moved > 4*fanout {
		t.Errorf("%s: the last host's joining changed %d pairs", name, moved)
	}
}

func TestSimulation(t *testing.T) {
	for _, l := range layouts {
		for _, fanout := range []int{1, 2, 3, 8, 16} {
			for _, n := range []int{2, 3, 4, 5, 8, 9, 10, 17, 33, 100} {
				simulate(t, n, fanout, l)
			}
		}
		simulate(t, 1000, 8, l)
	}
	simulate(t, 10_000, 8, layouts[0])
}

func TestHalfOfThePeersAreInTheRack(t *testing.T) {
	hosts := fleet(1024, layouts[0])
	inRack := 0
	for edge := range edges(hosts, "r0", 8) {
		if hosts[edge[0]].rack == hosts[edge[1]].rack {
			inRack++
		}
	}
	if inRack < 4*len(hosts) || inRack > 5*len(hosts) {
		t.Errorf("%d of %d pairs are within a rack", inRack, 8*len(hosts))
	}
}

func TestRailsDifferAndOrderDoesNotMatter(t *testing.T) {
	hosts := fleet(200, layouts[1])
	if moved := differences(edges(hosts, "r0", 8), edges(hosts, "r1", 8)); moved < 2*200*7 {
		t.Errorf("two rails differ in only %d pairs", moved)
	}
	want := Neighbours(hosts[0], hosts, "r0", 4)
	reversed := slices.Clone(hosts[1:])
	slices.Reverse(reversed)
	for i, index := range Neighbours(hosts[0], reversed, "r0", 4) {
		if reversed[index] != hosts[want[i]] {
			t.Errorf("neighbour %d changed with the order of the list", i)
		}
	}
}

// Hosts of two releases must agree, so the graph itself is frozen.
func TestGraphIsFrozen(t *testing.T) {
	hosts := fleet(200, layouts[0])
	if got, want := Neighbours(hosts[0], hosts, "r0", 4), []int{4, 29, 126, 127}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkChooseFrom10000(b *testing.B) {
	names, racks, hosts := make([]string, 10_000), make([]string, 10_000), make([]Node, 10_000)
	for i := range names {
		names[i], racks[i] = fmt.Sprintf("gpu%05d", i), fmt.Sprint(i/32)
	}
	for b.Loop() {
		for i := range hosts {
			hosts[i] = NewNode(names[i], racks[i])
		}
		Neighbours(hosts[0], hosts, "r0", 8)
	}
}
