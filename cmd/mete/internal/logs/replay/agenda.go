package replay

// An agenda is a heap of things that fall due. container/heap would allocate
// for each of them.
type agenda[T any] []due[T]

type due[T any] struct {
	at    int64
	thing T
}

func (a *agenda[T]) add(at int64, thing T) {
	h := append(*a, due[T]{at, thing})
	for i := len(h) - 1; i > 0 && h[(i-1)/2].at > at; i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
	*a = h
}

func (a *agenda[T]) hasDue(now int64) bool { return len(*a) > 0 && (*a)[0].at <= now }

// next removes and returns the earliest.
func (a *agenda[T]) next() due[T] {
	h, last := *a, len(*a)-1
	first := h[0]
	h[0], h[last] = h[last], due[T]{}
	h = h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].at < h[child].at {
			child++
		}
		if h[i].at <= h[child].at {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	*a = h
	return first
}
