package replay

import (
	"hash/maphash"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/rules"
)

type ruleTally struct {
	tally
	keys, paths counter
	peaks       *peakFinder  // nil without Options.Charts
	tenants     *tenantTally // nil unless the rule is fair
	gaps        gaps
	// coarse is set if it refused or delayed a request that a finer stamp might have spared.
	coarse       bool
	wholeSeconds int64 // requests whose time has no fraction
}

// count adds the rule's part in a result.
func (t *ruleTally) count(a *rules.Applied, result *rules.Result, logged *accesslog.Request) {
	t.add(&a.Decision, result, logged.UnixMicro)
	t.tenants.add(a, result)
	if t.peaks != nil && !result.Peek {
		t.peaks.addRequest(a, logged)
	}
	if logged.Has&accesslog.WholeSeconds != 0 {
		t.wholeSeconds++
		heldBack := a.Decision.Outcome == mete.Limited || a.Decision.Delay > 0
		if heldBack && !t.coarse {
			t.coarse = feelsASecond(&a.Limit)
		}
	}
	if !refused(&a.Decision) {
		return
	}
	t.keys.add(keyHash(a), func() string { return keyName(a) })
	if target := targetOf(logged); target != "" {
		path := clean.Target(target)
		t.paths.add(maphash.String(seed, path), func() string { return printable(path) })
	}
}

func targetOf(logged *accesslog.Request) string {
	if logged.Take != nil {
		for _, a := range logged.Take.Attributes {
			if a.Name == rules.AttrPath {
				return a.Value
			}
		}
	}
	return logged.Target
}

// feelsASecond reports whether it matters much to a limit that a second's
// requests come at one instant: if a second is a tenth of its refill, or more.
func feelsASecond(l *mete.Limit) bool {
	switch l.Algorithm() {
	case mete.AlgConcurrency, mete.AlgLeakyBucket:
		return true
	case mete.AlgFixedWindow:
		return l.Period()%time.Second != 0
	default:
		return l.Period().Seconds()*float64(l.Capacity()) <= 10*float64(l.Count())
	}
}

func keyHash(a *rules.Applied) uint64 { return maphash.Comparable(seed, a.Key) }

// keyName is a key as it may be shown.
func keyName(a *rules.Applied) string { return partsName(a.ShownKey()) }

func partsName(parts []rules.KeyPart) string {
	switch len(parts) {
	case 0:
		return "(everyone)"
	case 1:
		return parts[0].Value
	}
	words := make([]string, len(parts))
	for i, part := range parts {
		words[i] = part.Name + "=" + part.Value
	}
	return strings.Join(words, " ")
}

// printable escapes what a terminal could obey, and cuts long text short between characters.
func printable(text string) string {
	const most = 128
	if len(text) <= most {
		return hint.Printable(text)
	}
	end := most
	for end > most-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return hint.Printable(text[:end]) + "…"
}
