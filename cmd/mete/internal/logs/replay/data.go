package replay

import (
	"time"

	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
)

// Summary is what a replay found, and its JSON form. Its String is for people.
// Keys, paths and causes in it are printable, but are a log's text.
type Summary struct {
	// Partial is set if the replay was interrupted.
	Partial bool      `json:"partial"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	// Counts are the verdicts of all enforced rules together.
	Counts
	// PeakPerSecond is the most requests let through in one second of the clock.
	PeakPerSecond int64  `json:"peak_admitted_per_second"`
	Delays        Delays `json:"delays"`
	// Timeline is set with Options.Charts.
	Timeline *Timeline `json:"timeline,omitempty"`
	// Rules are in the order of the set.
	Rules []Rule `json:"rules"`
	// Against is set with Options.Against.
	Against *Comparison `json:"against,omitempty"`
	// Notes are sentences on where the figures are not what would happen live.
	Notes      []string `json:"notes"`
	Unreadable Faults   `json:"unreadable"`
	Late       Faults   `json:"too_late"`
	Invalid    Faults   `json:"invalid"`
}

// Counts are requests by verdict. The last three add up to the first.
type Counts struct {
	Requests    int64 `json:"requests"`
	Allowed     int64 `json:"allowed"`
	Refused     int64 `json:"refused"`
	Unavailable int64 `json:"unavailable"`
}

// Delays describes the admitted requests that had to wait.
type Delays struct {
	Requests  int64   `json:"requests"`
	MeanMs    float64 `json:"mean_ms"`
	LongestMs float64 `json:"longest_ms"`
}

// Rule is one rule's part in a [Summary].
type Rule struct {
	Name string `json:"name"`
	// Limit is the rule's own, in words, and Terms is the rest of what it says.
	Limit  string   `json:"limit"`
	Terms  []string `json:"terms"`
	Key    []string `json:"key"`
	Shadow bool     `json:"shadow"`
	// Evaluated is false, and Figures nil, if the log lacks what the rule needs.
	Evaluated bool `json:"evaluated"`
	// Lacks names what the log did not give, as in "the header X-API-Key", and
	// Unevaluated counts the requests that the rule may match but was not tried on.
	Lacks       []string `json:"lacks,omitempty"`
	Unevaluated int64    `json:"requests_not_evaluated"`
	*Figures
}

// Figures are what an evaluated rule did.
type Figures struct {
	// Counts are the rule's own verdicts on the requests that it applied to.
	Counts
	KeysRefused Distinct `json:"keys_refused"`
	// PeakPerSecond is the most requests, of all keys, that this rule and the
	// enforced ones let through in one second of the clock.
	PeakPerSecond int64   `json:"peak_admitted_per_second"`
	Delays        Delays  `json:"delays"`
	WorstKeys     Ranking `json:"worst_keys"`
	WorstPaths    Ranking `json:"worst_paths"`
	// Tenants is set for a fair rule.
	Tenants *Tenants `json:"tenants,omitempty"`
	// Timeline and Peaks are set with Options.Charts, if the rule applied at all.
	Timeline *Timeline `json:"timeline,omitempty"`
	Peaks    *Peaks    `json:"peaks,omitempty"`
}

// Distinct is a number of different things.
type Distinct struct {
	Count int64 `json:"count"`
	// Estimated is set if there were too many to count exactly.
	Estimated bool `json:"estimated"`
}

// Ranking lists up to ten names, those with the most requests first.
type Ranking struct {
	Top []Ranked `json:"top"`
	// More counts the names that Top leaves out.
	More Distinct `json:"more"`
	// AtLeast is set if there were too many names to keep, so that the counts
	// are lower bounds.
	AtLeast bool `json:"at_least"`
}

// Ranked is a key, path or client, and how many of its requests were affected.
type Ranked struct {
	Name     string `json:"name"`
	Requests int64  `json:"requests"`
}

// Timeline counts requests in at most MaxBins bins of equal length. All the
// timelines of a summary have the same bins.
type Timeline struct {
	Start      time.Time `json:"start"`
	BinSeconds int64     `json:"bin_seconds"`
	// Admitted counts a delayed request at its arrival. For a rule, it counts
	// those that the rule itself allowed.
	Offered  []int64 `json:"offered"`
	Admitted []int64 `json:"admitted"`
	Refused  []int64 `json:"refused"`
	// Before and After are the strays that no bin has: a few requests dated so
	// far from the rest that they would squeeze those into one bin.
	Before Counts `json:"before,omitzero"`
	After  Counts `json:"after,omitzero"`
}

// MaxBins is the most bins of a [Timeline].
const MaxBins = 600

// Peaks is the spread of a rule's keys by the most units that each offered in
// one period of the rule's limit; under a concurrency limit, at once.
type Peaks struct {
	// Limit is the rule's own count. PeriodSeconds is 0 for a concurrency limit.
	Limit         int64   `json:"limit"`
	PeriodSeconds float64 `json:"period_seconds"`
	// FixedWindows says that a peak is in one of the limit's windows, and not in any
	// span of that length. Calendar is then "day", "week" or "month", if they follow one.
	FixedWindows bool   `json:"fixed_windows,omitzero"`
	Calendar     string `json:"calendar,omitempty"`
	// Statuses, if any, are those of the only requests that count.
	Statuses []int `json:"count_status,omitempty"`
	// Dollars says that Limit and all peaks are millionths of a dollar.
	Dollars bool `json:"dollars,omitzero"`
	// Bins ascend without gaps, and widen as they go. None straddles Limit.
	Bins []PeakBin `json:"bins"`
	// Keys is the sum over the bins, and Over that over those above Limit.
	Keys int64 `json:"keys"`
	Over int64 `json:"keys_over_limit"`
	// Highest has up to ten of the keys that were followed, the highest first.
	Highest []KeyPeak `json:"highest"`
	// SampledOneIn is 1 if every key was followed. Otherwise the numbers of keys
	// are estimates, scaled up from one key in so many.
	SampledOneIn int64 `json:"sampled_one_in"`
}

// KeyPeak is one key's peak, and when it first reached it.
type KeyPeak struct {
	Name string    `json:"name"`
	Peak int64     `json:"peak"`
	At   time.Time `json:"at"`
}

// PeakBin counts the keys whose peak is from From to To, both included.
type PeakBin struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	Keys int64 `json:"keys"`
}

// Comparison is how verdicts differ from those of older rules.
type Comparison struct {
	// Old are the verdicts of the older rules.
	Old          Counts `json:"old"`
	NewlyRefused Change `json:"newly_refused"`
	Freed        Change `json:"freed"`
}

// Change is the requests that one set of rules allows and the other refuses.
// Each is put down to the first rule that refused it, and that rule's key.
type Change struct {
	Requests int64 `json:"requests"`
	// Keyless counts those of them that lacked a key which a rule requires.
	Keyless int64 `json:"without_key,omitzero"`
	// Keys counts a key once, however many rules refused it.
	Keys Distinct `json:"keys"`
	// Worst has names such as "login, per-client: 192.0.2.1".
	Worst Ranking `json:"worst_keys"`
}

// Faults counts lines that were left out, and describes the first few.
type Faults = accesslog.Faults
