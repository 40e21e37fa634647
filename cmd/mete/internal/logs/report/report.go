// Package report shows a replay's summary as one HTML page, which has no
// script and loads nothing.
package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/words"
)

// These bound the page's size, however many rules there are.
const (
	maxCharted = 12
	maxListed  = 200
	maxNotes   = 50
)

var (
	//go:embed page.html
	markup string
	//go:embed style.css
	style string

	layout = template.Must(template.New("report").Funcs(template.FuncMap{
		"period":        period,
		"verdicts":      newVerdicts,
		"highest":       highest,
		"wordingOf":     wordingOf,
		"together":      func() wording { return together },
		"tenantColumns": func() []string { return replay.TenantColumns },
		"comma":         humanize.Comma,
		"distinct":      distinct,
		"join":          strings.Join,
		"millis":        millis,
		"plural":        words.Plural,
		"ranking":       newRanking,
		"share":         words.Share,
		"spread":        spread,
		"timeline":      timeline,
	}).Parse(markup))
)

// Sources names the files that a replay read.
type Sources struct {
	Rules, Against string
	Logs           []string
}

type page struct {
	*replay.Summary
	Sources   Sources
	Style     template.CSS
	StyleHash string

	Listed, Charted     []replay.Rule
	Unlisted, Uncharted int64
	NotEvaluated        int64
	Notes               []string
	MoreNotes           int64
}

// Write writes the page for a summary that was made with [replay.Options.Charts].
func Write(w io.Writer, s *replay.Summary, from Sources) error {
	// A browser drops the carriage returns of a Windows checkout before it hashes.
	hash := sha256.Sum256([]byte(strings.ReplaceAll(style, "\r", "")))
	p := page{
		Summary:   s,
		Sources:   from,
		Style:     template.CSS(style),
		StyleHash: base64.StdEncoding.EncodeToString(hash[:]),
	}

	rules := slices.Clone(s.Rules)
	slices.SortStableFunc(rules, byInterest)
	var applied []replay.Rule
	for _, rule := range rules {
		if !rule.Evaluated {
			p.NotEvaluated++
		} else if rule.Requests > 0 {
			applied = append(applied, rule)
		}
	}
	p.Listed, p.Unlisted = first(rules, maxListed)
	p.Charted, p.Uncharted = first(applied, maxCharted)
	p.Notes = s.Notes
	if more := len(s.Notes) - maxNotes; more > 0 {
		// The notes on the whole log are at both ends, around those on each rule.
		p.Notes = slices.Concat(s.Notes[:maxNotes/2], s.Notes[maxNotes/2+more:])
		p.MoreNotes = int64(more)
	}
	return layout.Execute(w, p)
}

// The kinds of rule, in the order of the page.
const (
	refusing = iota
	refusingInShadow
	notEvaluated
	quiet
)

// rank returns a rule's kind, and its size among those of that kind.
func rank(r replay.Rule) (kind int, size int64) {
	switch {
	case !r.Evaluated:
		return notEvaluated, 0
	case r.Refused == 0:
		return quiet, r.Requests
	case r.Shadow:
		return refusingInShadow, r.Refused
	}
	return refusing, r.Refused
}

func byInterest(a, b replay.Rule) int {
	kindA, sizeA := rank(a)
	kindB, sizeB := rank(b)
	return cmp.Or(cmp.Compare(kindA, kindB), cmp.Compare(sizeB, sizeA))
}

func first[T any](all []T, n int) (kept []T, left int64) {
	n = min(n, len(all))
	return all[:n], int64(len(all) - n)
}

// Anchor returns the number of a rule's charts, from 1, or 0 if it has none.
func (p page) Anchor(name string) int {
	return 1 + slices.IndexFunc(p.Charted, func(r replay.Rule) bool { return r.Name == name })
}

// verdicts are the figures at the top of a section.
type verdicts struct {
	replay.Counts
	Delays        replay.Delays
	PeakPerSecond int64
	In            wording
}

func newVerdicts(c replay.Counts, d replay.Delays, peak int64, in wording) verdicts {
	return verdicts{c, d, peak, in}
}
