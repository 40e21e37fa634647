package tree

import (
	"regexp"
	"strings"
)

// StatName gives the name under which envoyproxy/ratelimit counts a descriptor
// that ended at this leaf, such as "shop.plan_free.user". With nil entries,
// it names the leaf as it is written. With flatDots, dots in keys and values become _.
func (l *Leaf) StatName(entries []Entry, flatDots bool) string {
	return CleanStat(string(l.AppendStat(nil, entries, flatDots)))
}

// AppendStat appends StatName as it is before [CleanStat], which is too slow for each call.
func (l *Leaf) AppendStat(name []byte, entries []Entry, flatDots bool) []byte {
	// With nothing shared, a detailed name has its _ even before an empty value.
	alwaysJoined := l.DetailedMetric && entries != nil && !l.shares(entries)
	name = append(name, l.Domain...)
	for i, level := range l.Levels {
		shown := Entry{level.Key, level.Value}
		if entries != nil && level.KeyVaries {
			shown.Key = entries[i].Key
		}
		if entries != nil && l.showsValue(level) {
			shown.Value = entries[i].Value
		}
		name = appendStat(name, shown, alwaysJoined, flatDots)
	}
	return name
}

// AppendOverrideStat is AppendStat for a descriptor that brings its own limit.
// With no entries, the domain is followed by one empty part.
func AppendOverrideStat(name []byte, domain string, entries []Entry, flatDots bool) []byte {
	name = append(name, domain...)
	if len(entries) == 0 {
		return append(name, '.')
	}
	for _, entry := range entries {
		name = appendStat(name, entry, false, flatDots)
	}
	return name
}

// shares reports whether a shared wildcard stands for any entry. One that spells
// the pattern itself is an exact match.
func (l *Leaf) shares(entries []Entry) bool {
	for i, level := range l.Levels {
		if level.Shared && entries[i].Value != level.Value {
			return true
		}
	}
	return false
}

func (l *Leaf) showsValue(level Level) bool {
	return level.ValueVaries && (l.DetailedMetric || level.ValueToMetric)
}

func appendStat(name []byte, e Entry, alwaysJoined, flatDots bool) []byte {
	if flatDots {
		e = Entry{flatten(e.Key), flatten(e.Value)}
	}
	name = append(append(name, '.'), e.Key...)
	if e.Value != "" || alwaysJoined {
		name = append(append(name, '_'), e.Value...)
	}
	return name
}

var (
	statsdMarks = strings.NewReplacer(":", "_", "|", "_")
	dottedQuad  = regexp.MustCompile(`(\d{1,3}\.){3}\d{1,3}`)
)

// CleanStat replaces StatsD's separators, and the dots of IPv4 addresses, with _.
func CleanStat(name string) string {
	name = statsdMarks.Replace(name)
	if strings.Count(name, ".") < 3 {
		return name
	}
	return dottedQuad.ReplaceAllStringFunc(name, flatten)
}

func flatten(text string) string { return strings.ReplaceAll(text, ".", "_") }
