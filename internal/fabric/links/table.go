package links

// id numbers a hop or a port. A large fabric has 100 million hops in its paths, and a few hundred thousand different ones.
type id int32

// table gives values their numbers. The zero value of T has the number 0.
type table[T comparable] struct {
	values []T
	ids    map[T]id
	free   []id
	// grown says that a value has been added since the last sweep.
	grown bool
}

func newTable[T comparable](first ...T) table[T] {
	t := table[T]{ids: map[T]id{}}
	for _, v := range append(make([]T, 1), first...) {
		t.add(v)
	}
	return t
}

func (t *table[T]) add(v T) (n id) {
	if last := len(t.free) - 1; last >= 0 {
		n, t.free = t.free[last], t.free[:last]
		t.values[n] = v
	} else {
		n, t.values = id(len(t.values)), append(t.values, v)
	}
	t.ids[v], t.grown = n, true
	return n
}

// sweep frees the numbers that are not in use.
func (t *table[T]) sweep(used []bool) {
	var none T
	for n, v := range t.values {
		if v != none && !used[n] {
			delete(t.ids, v)
			t.values[n], t.free = none, append(t.free, id(n))
		}
	}
	t.grown = false
}

// groups is a union-find structure.
type groups []id

func newGroups(size int) groups {
	g := make(groups, size)
	for i := range g {
		g[i] = id(i)
	}
	return g
}

func (g groups) find(n id) id {
	for g[n] != n {
		g[n] = g[g[n]]
		n = g[n]
	}
	return n
}

func (g groups) join(a, b id) { g[g.find(a)] = g.find(b) }
