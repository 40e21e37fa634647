package rulefile

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/mete/mete/internal/text/safeyaml"
)

const (
	// What a load takes at its peak, when the YAML's tree, the rules and their
	// compiled form are all alive.
	bytesPerMark = 450
	copiesOfText = 4

	// A load this small is always tried, so that a full process can be given new rules.
	smallLoad = 16 << 20
)

// checkRoom refuses a text whose load would pass the process's memory limit. The
// old rules and all usage stay in memory meanwhile, and running out would end both.
func checkRoom(text []byte) error {
	need := int64(safeyaml.CountMarks(text))*bytesPerMark + int64(len(text))*copiesOfText
	limit := debug.SetMemoryLimit(-1) // only reads it
	usable := limit - limit/10        // the collector needs the rest
	if need <= smallLoad || need <= usable-heapBytes() {
		return nil
	}
	runtime.GC() // much of the heap may be garbage
	if need <= usable-heapBytes() {
		return nil
	}
	return fmt.Errorf("loading these rules takes about %d MiB, which is more than is free of the process's %d MiB; "+
		"raise GOMEMLIMIT, or give limits per customer with from, in place of overrides", need>>20, limit>>20)
}

func heapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
