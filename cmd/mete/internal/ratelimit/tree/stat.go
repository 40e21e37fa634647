package tree

import (
	"regexp"
	"slices"
	"strings"
)

// StatName gives the name under which envoyproxy/ratelimit counts a descriptor
// that ended at this leaf, such as "shop.plan_free.user". Entries may be nil
// unless StatVaries. With flatDots, dots in keys and values become _.
func (l *Leaf) StatName(entries []Entry, flatDots bool) string {
	// With nothing shared, a detailed name has its _ even before an empty value.
	alwaysJoined := l.DetailedMetric && !slices.ContainsFunc(l.Levels, func(v Level) bool { return v.Shared })
	name := append(make([]byte, 0, 128), l.Domain...)
	for i, level := range l.Levels {
		shown := Entry{level.Key, level.Value}
		if level.KeyVaries {
			shown.Key = entries[i].Key
		}
		if l.showsValue(level) {
			shown.Value = entries[i].Value
		}
		name = appendStat(name, shown, alwaysJoined, flatDots)
	}
	return cleanStat(string(name))
}

// OverrideStatName is StatName for a descriptor that brings its own limit.
// With no entries, it gives the name for the domain itself.
func OverrideStatName(domain string, entries []Entry, flatDots bool) string {
	name := append(make([]byte, 0, 128), domain...)
	for _, entry := range entries {
		name = appendStat(name, entry, false, flatDots)
	}
	return cleanStat(string(name))
}

func (l *Leaf) showsValue(level Level) bool {
	return level.ValueVaries && (l.DetailedMetric || level.ValueToMetric)
}

func appendStat(name []byte, e Entry, alwaysJoined, flatDots bool) []byte {
	part := e.Key
	if e.Value != "" || alwaysJoined {
		part += "_" + e.Value
	}
	if flatDots {
		part = flatten(part)
	}
	return append(append(name, '.'), part...)
}

var (
	statsdMarks = strings.NewReplacer(":", "_", "|", "_")
	dottedQuad  = regexp.MustCompile(`(\d{1,3}\.){3}\d{1,3}`)
)

func cleanStat(name string) string {
	name = statsdMarks.Replace(name)
	if strings.Count(name, ".") < 3 {
		return name
	}
	return dottedQuad.ReplaceAllStringFunc(name, flatten)
}

func flatten(text string) string { return strings.ReplaceAll(text, ".", "_") }
