package algo

// Kind names an algorithm. The values are stored, so a new one goes last.
type Kind uint8

// The algorithms. The zero Kind is none.
const (
	TokenBucket Kind = iota + 1
	LeakyBucket
	FixedWindow
	SlidingCounter
	SlidingLog
	SlidingWindow
	Concurrency
)

// traits are what code outside an algorithm's own file may ask about it.
type traits uint8

const (
	bucket  traits = 1 << iota // see [Kind.IsBucket]
	logged                     // see [Kind.HasLog]
	aligned                    // see [Kind.IsAligned]
)

var kinds = [...]struct {
	name   string // in rule files, and in capitals in the Lua
	traits traits
}{
	TokenBucket:    {"token-bucket", bucket},
	LeakyBucket:    {"leaky-bucket", bucket},
	FixedWindow:    {"fixed-window", aligned},
	SlidingCounter: {"sliding-counter", aligned},
	SlidingLog:     {"sliding-log", logged},
	SlidingWindow:  {"sliding-window", logged | aligned},
	Concurrency:    {"concurrency", logged | aligned},
}

// traitsOf has a byte for every possible Kind. A decision asks for traits several
// times, and this way each is one load, with no check of bounds.
var traitsOf = func() (all [256]traits) {
	for kind := range kinds {
		all[kind] = kinds[kind].traits
	}
	return all
}()

// LastKind is the greatest value that names an algorithm.
const LastKind = Kind(len(kinds) - 1)

// Kinds lists every algorithm, the default first.
func Kinds() []Kind {
	all := make([]Kind, 0, len(kinds))
	for kind := Kind(1); kind <= LastKind; kind++ {
		all = append(all, kind)
	}
	return all
}

// Named returns the algorithm with this name, or the zero Kind.
func Named(name string) Kind {
	for kind := range kinds {
		if kinds[kind].name == name {
			return Kind(kind)
		}
	}
	return 0
}

// Name returns the algorithm's name in rule files, or "" for the zero Kind.
func (k Kind) Name() string { return kinds[k].name }

// IsBucket reports whether usage drains continuously.
func (k Kind) IsBucket() bool { return traitsOf[k]&bucket != 0 }

// HasLog reports whether the state always has a [Log], which is a sorted set in Redis.
func (k Kind) HasLog() bool { return traitsOf[k]&logged != 0 }

// IsAligned reports whether a state belongs to one period, so that a limit with
// another starts afresh. A window's counts do, as they lie between its boundaries.
func (k Kind) IsAligned() bool { return traitsOf[k]&aligned != 0 }
