package rules

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/hint"
)

// A Warning is something in a [Set] that is valid, but probably not what was
// meant. It quotes no value that may be a secret.
type Warning struct {
	// Path is as in an [Error].
	Path []string
	// Rule is the name of the rule.
	Rule string
	// Problem says what is doubtful, and Fix what is likely to mend it.
	Problem, Fix string
}

func (w Warning) String() string { return fmt.Sprintf("rule %q: %s; %s", w.Rule, w.Problem, w.Fix) }

// Warnings looks through a valid set for values that no request is likely to
// match, and for limits that a client can loosen by itself.
func (s Set) Warnings() []Warning {
	l := linter{chosen: map[string]Attribute{}}
	for _, a := range s.Attributes {
		if !a.trusted() && !s.verifies(a.Name) {
			l.chosen[a.Name] = a
		}
	}
	for i := range s.Rules {
		l.rule(&s.Rules[i], policy.RuleSite(i, s.Rules[i].Name))
	}
	return l.warnings
}

// verifies reports whether the attribute is absent unless a lookup or the JWT knows its value.
func (s Set) verifies(attribute string) bool {
	isToken := s.JWT != nil && s.JWT.Token == attribute
	return isToken || slices.ContainsFunc(s.Lookups, func(l Lookup) bool { return l.By == attribute })
}

type linter struct {
	chosen   map[string]Attribute // those whose values the client chooses
	warnings []Warning
}

func (l *linter) warn(at site, fix, format string, args ...any) {
	problem := fmt.Sprintf(format, args...)
	l.warnings = append(l.warnings, Warning{Path: at.Path, Rule: at.Rule, Problem: problem, Fix: fix})
}

func (l *linter) rule(r *Rule, at site) {
	l.match(r.Match, at)
	l.cost(r.Cost, at)
	l.tenants(r.Fair.By, at.Field("fair", "by"))
	l.smallBurst(r, at)
	warned := map[string]bool{} // once a rule, which may have thousands of overrides
	for i := range r.Overrides {
		o := &r.Overrides[i]
		at := at.Field("overrides").Item(i)
		l.match(o.Match, at)
		l.cost(o.Cost, at)
		if !loosens(r, o) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(o.Match)) {
			a, chosen := l.chosen[name]
			if !chosen || warned[name] || slices.Contains(r.Key, name) {
				continue
			}
			warned[name] = true
			l.warn(at.Field("match", name), fixChosen,
				"an override loosens the limit by %.64q, which is not in the key, "+
					"and the client chooses that value (the %s %.64q)",
				name, a.From, a.Field)
		}
	}
}

const fixChosen = "use an attribute that your own code supplies, with from: caller, " +
	"unless a proxy in front always replaces this one"

func (l *linter) cost(c Cost, at site) {
	if a, chosen := l.chosen[c.attribute]; chosen {
		l.warn(at.Field("cost"), fixChosen,
			"the cost is %.64q, and the client chooses that value (the %s %.64q)", a.Name, a.From, a.Field)
	}
}

// tenants warns of names that a client can invent, since a new tenant has used nothing.
func (l *linter) tenants(by []string, at site) {
	const problem = "a client can get a fresh share by inventing a tenant, since it chooses %.64q"
	for i, name := range by {
		a, chosen := l.chosen[name]
		switch {
		case chosen:
			l.warn(at.Item(i), fixChosen, problem+" (the %s %.64q)", name, a.From, a.Field)
		case name == AttrMethod, name == AttrHost, name == AttrPath, name == AttrLLMModel:
			l.warn(at.Item(i), "use an attribute from the caller, a lookup or a jwt, "+
				"unless only known values reach this rule", problem, name)
		}
	}
}

// loosens reports whether an override can admit more than its rule would.
func loosens(r *Rule, o *Override) bool {
	switch {
	case r.Unlimited:
		return false
	case o.Unlimited, cheaper(o.Cost, r.Cost):
		return true
	case o.Limit == mete.Limit{}:
		return false
	}
	rate := func(l mete.Limit) float64 { return float64(l.Count()) / l.Period().Seconds() }
	return o.Limit.Capacity() > r.Limit.Capacity() || rate(o.Limit) > rate(r.Limit)
}

// cheaper reports whether an override's cost can be below its rule's.
func cheaper(own, base Cost) bool {
	usual := cmp.Or(base, FixedCost(1))
	switch {
	case own == Cost{} || own == usual:
		return false
	case usual.source != policy.CostFixed:
		return true
	case own.source != policy.CostFixed:
		return usual.units > 1
	}
	return own.units < usual.units
}

func (l *linter) match(m Match, at site) {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		for i, text := range m[name] {
			if problem, fix := slipIn(name, text); problem != "" {
				l.warn(at.Field("match", name).Item(i), fix,
					"value %d of %.64s %s", i+1, hint.Printable(name), problem)
			}
		}
	}
}

// slipIn says why an alternative is unlikely to match, if it is.
func slipIn(name, text string) (problem, fix string) {
	slips := valueSlips
	switch name {
	case AttrMethod:
		return methodSlip(strings.ToUpper(text))
	case AttrPath:
		slips = pathSlips
	case AttrHost:
		slips = hostSlips
	}
	for _, s := range slips {
		if s.looks.MatchString(text) {
			return s.problem, s.fix
		}
	}
	return "", ""
}

// A slip is another tool's notation, which a match takes letter for letter.
type slip struct {
	looks        *regexp.Regexp
	problem, fix string
}

const (
	asRegexp  = "looks like a regular expression, but is not read as one"
	fixRegexp = "write * for any run of characters, and alternatives as a list in brackets"
	asList    = "looks like several values, but is matched as one"
	fixList   = "write them as a list in brackets, such as [a, b]"

	fixPlaceholder = `write {id} for any one segment, and quote the path, as in "/orders/{id}"`
)

var pathSlips = []slip{
	{regexp.MustCompile(`/:[A-Za-z_]`),
		"has a placeholder like :id, which matches only those very characters", fixPlaceholder},
	{regexp.MustCompile(`/(<[\w:]+>|\[\w+\]|\$\{\w+\}|\{\{\w+\}\})`),
		"has a placeholder like <id> or [id], which matches only those very characters", fixPlaceholder},
	{regexp.MustCompile(`/(\[+\.\.\.\w+\]+|\{\*+\w*\}|\*(filepath|path|any|rest|splat|wildcard))$`),
		"names the rest of the path, and the name is matched too", "write * alone"},
	{regexp.MustCompile(`\{(\w+:[^/]*|\$)\}`),
		"has a pattern in braces, which matches only those very characters", fixPlaceholder},
	{regexp.MustCompile(`[,|]\s*/|\s/`), asList, "write them as a list in brackets, such as [/a, /b]"},
	{regexp.MustCompile(`\$$|\.\+|./\.\*|\(\.\*|\\[dw.]|\[\^|\[\w-\w|\(.*\|.*\)`), asRegexp,
		"write {id} for any one segment, * for any run of characters, and alternatives as a list in brackets"},
	{regexp.MustCompile(`\s$`), "ends with a space, which is matched too", "remove it"},
}

var hostSlips = []slip{
	{regexp.MustCompile(`[~^$\\()]|^\.\*`), asRegexp, fixRegexp},
	{regexp.MustCompile(`^\.`), "starts with a dot, which no host does", `for subdomains write "*.example.com"`},
	{regexp.MustCompile(`[{<]`), "has a placeholder, which no host does", `write *, as in "*.example.com"`},
	{regexp.MustCompile(`[|;]`), asList, fixList},
}

var valueSlips = []slip{
	{regexp.MustCompile(`^\^.*\$$|^\.[*+]$`), asRegexp, fixRegexp},
	{regexp.MustCompile(`^[\w-]+(, [\w-]+)+$`), asList, fixList},
}

// methods has the usual ones first, so that they are the ones suggested. Any
// other is taken as meant, unless it is much like one of these.
var methods = strings.Fields(`GET POST PUT PATCH DELETE HEAD OPTIONS CONNECT TRACE QUERY
	ACL BAN BIND CHECKIN CHECKOUT COPY LABEL LINK LIST LOCK M-SEARCH MERGE MKCALENDAR MKCOL MOVE NOTIFY PRI
	PROPFIND PROPPATCH PURGE REBIND REPORT SEARCH SUBSCRIBE TRACK UNBIND UNLINK UNLOCK UNSUBSCRIBE UPDATE`)

func methodSlip(text string) (problem, fix string) {
	const unknown = "is not a known method"
	if slices.Contains(methods, text) || strings.Contains(text, "*") {
		return "", ""
	}
	words := strings.FieldsFunc(text, func(c rune) bool { return c < 'A' || c > 'Z' })
	allMethods := !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(methods, word) })
	near := hint.Nearest(strings.Join(words, ""), methods)
	switch {
	case text == "ANY" || text == "ALL":
		return unknown, "to match every method, leave method out"
	case len(words) > 1 && allMethods:
		return asList, "write them as a list in brackets, such as [GET, POST]"
	case near != "":
		return unknown, fmt.Sprintf("did you mean %s?", near)
	}
	return "", ""
}
