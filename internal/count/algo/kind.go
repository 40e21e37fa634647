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
type traits struct {
	name    string // in rule files, and in capitals in the Lua
	bucket  bool
	log     bool
	aligned bool
}

var kinds = [...]traits{
	TokenBucket:    {name: "token-bucket", bucket: true},
	LeakyBucket:    {name: "leaky-bucket", bucket: true},
	FixedWindow:    {name: "fixed-window", aligned: true},
	SlidingCounter: {name: "sliding-counter", aligned: true},
	SlidingLog:     {name: "sliding-log", log: true},
	SlidingWindow:  {name: "sliding-window", log: true, aligned: true},
	Concurrency:    {name: "concurrency", log: true, aligned: true},
}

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
func (k Kind) IsBucket() bool { return kinds[k].bucket }

// HasLog reports whether the state always has a [Log], which is a sorted set in Redis.
func (k Kind) HasLog() bool { return kinds[k].log }

// IsAligned reports whether a state belongs to one period, so that a limit with
// another starts afresh. A window's counts do, as they lie between its boundaries.
func (k Kind) IsAligned() bool { return kinds[k].aligned }
