package tree

import (
	"slices"
	"strings"
)

// A trie holds all of one level's wildcards, so that finding the first that
// fits takes time by the entry's length and not by their number. Key patterns
// lead to tries of value patterns, and those to branches.
type trie struct {
	text  string // literal bytes from the last * or the start, up to here
	edges []edge
	star  *trie // what follows a * here

	values *trie   // set where a key pattern ends
	branch *Branch // set where a value pattern ends
}

// An edge keeps the byte with which its child goes on, so that a step reads only the child that it takes.
type edge struct {
	initial byte
	child   *trie
}

// add files a branch under its patterns. The first to claim a place keeps it.
func (t *trie) add(key, value string, branch *Branch) {
	keyEnd := t.insert(key)
	if keyEnd.values == nil {
		keyEnd.values = &trie{}
	}
	valueEnd := keyEnd.values.insert(value)
	if valueEnd.branch == nil {
		valueEnd.branch = branch
	}
}

// insert returns the place where a pattern ends.
func (t *trie) insert(pattern string) *trie {
	for {
		literal, rest, starred := strings.Cut(pattern, "*")
		t = t.insertLiteral(literal)
		if !starred {
			return t
		}
		if t.star == nil {
			t.star = &trie{}
		}
		t = t.star
		pattern = strings.TrimLeft(rest, "*")
	}
}

func (t *trie) insertLiteral(literal string) *trie {
	for len(t.text) < len(literal) {
		initial := literal[len(t.text)]
		i := slices.IndexFunc(t.edges, func(e edge) bool { return e.initial == initial })
		if i < 0 {
			child := &trie{text: literal}
			t.edges = append(t.edges, edge{initial, child})
			return child
		}
		child := t.edges[i].child
		common := len(t.text)
		for common < min(len(literal), len(child.text)) && literal[common] == child.text[common] {
			common++
		}
		if common < len(child.text) {
			t.edges[i].child = &trie{text: literal[:common], edges: []edge{{child.text[common], child}}}
		}
		t = t.edges[i].child
	}
	return t
}

// next gives the child with which text goes on, or nil. Text starts with t.text.
func (t *trie) next(text string) *trie {
	done := len(t.text)
	if len(text) == done {
		return nil
	}
	for _, e := range t.edges {
		if e.initial == text[done] && strings.HasPrefix(text[done+1:], e.child.text[done+1:]) {
			return e.child
		}
	}
	return nil
}

// first gives the earliest written of the branches that fit, or nil.
func (t *trie) first(key, value string) *Branch {
	if t == nil {
		return nil
	}
	s := search{value: value}
	s.literal(t, key, 0)
	return s.best
}

type search struct {
	value string
	best  *Branch
}

// literal follows the literals under t that text has at start.
func (s *search) literal(t *trie, text string, start int) {
	for ; t != nil; t = t.next(text[start:]) {
		end := start + len(t.text)
		if end == len(text) {
			s.found(t)
		}
		if t.star != nil && isFirstOccurrence(text, start, end) {
			s.star(t.star, text[end:])
		}
	}
}

// star lets a * take each run from the start of text.
func (s *search) star(t *trie, text string) {
	s.found(t)
	for _, e := range t.edges {
		for from := 0; ; {
			skipped := strings.Index(text[from:], e.child.text)
			if skipped < 0 {
				break
			}
			s.literal(e.child, text, from+skipped)
			from += skipped + 1
		}
	}
}

// isFirstOccurrence reports whether text[start:end] occurs no earlier. Whatever
// fits after a later one fits after the first too, so each * is tried only once.
func isFirstOccurrence(text string, start, end int) bool {
	return start == 0 || strings.LastIndex(text[:end-1], text[start:end]) < 0
}

// found notes that the patterns ending at t fit.
func (s *search) found(t *trie) {
	if t.values != nil {
		s.literal(t.values, s.value, 0)
	}
	if t.branch != nil && (s.best == nil || t.branch.order < s.best.order) {
		s.best = t.branch
	}
}
