package replay

// An agenda is a heap of things that fall due. container/heap would allocate
// for each of them.
type agenda[T any] []due[T]

type due[T any] struct {
	at    int64
	thing T
}

func (a *agenda[T]) add(at int64, thing T) {
	*a = append(*a, due[T]{at, thing})
	h := *a
	// Move it up past those that are later.
	for i := len(h) - 1; i > 0; {
		parent := (i - 1) / 2
		if h[parent].at <= at {
			break
		}
		h[i], h[parent] = h[parent], h[i]
		i = parent
	}
}

func (a *agenda[T]) hasDue(now int64) bool { return len(*a) > 0 && (*a)[0].at <= now }

// next removes and returns the earliest.
func (a *agenda[T]) next() due[T] {
	h := *a
	first := h[0]
	last := len(h) - 1
	h[0] = h[last]
	h[last] = due[T]{}
	h = h[:last]
	// Move the new top down past those that are earlier.
	for i := 0; 2*i+1 < len(h); {
		child := 2*i + 1
		if child+1 < len(h) && h[child+1].at < h[child].at {
			child++
		}
		if h[i].at <= h[child].at {
			break
		}
		h[i], h[child] = h[child], h[i]
		i = child
	}
	*a = h
	return first
}
