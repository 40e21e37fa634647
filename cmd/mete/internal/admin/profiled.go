package admin

import (
	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/words"
	core "github.com/mete/mete/internal/engine"
)

// A keyName has no secret. The page lays its own values of Given over Key, to name the
// key in a reset or a grant.
type keyName struct {
	Rule  string      `json:"rule"`
	Key   [][2]string `json:"key"`
	Given []string    `json:"given"`
}

// A profiledKey is a [core.ProfiledKey] for the page.
type profiledKey struct {
	keyName
	State       keyState    `json:"state"`
	Terms       string      `json:"terms"`
	Overridden  bool        `json:"overridden"`
	Basis       [][2]string `json:"basis"`
	Missing     []string    `json:"missing"`
	Fault       string      `json:"fault,omitempty"`
	Shadow      bool        `json:"shadow"`
	Unlimited   bool        `json:"unlimited"`
	Dollars     bool        `json:"dollars"` // the amounts are millionths of one
	Counted     bool        `json:"counted"`
	Used        int64       `json:"used"`
	Granted     int64       `json:"granted"`
	Remaining   int64       `json:"remaining"`
	Fullness    float64     `json:"fullness"`
	ResetMillis int64       `json:"reset_after_ms"`
	RetryMillis int64       `json:"retry_after_ms"`
	Recorded    bool        `json:"recorded"`
	Grantable   bool        `json:"grantable"`
}

type keyState string

const (
	keyBanned  keyState = "banned"
	keyBlocked keyState = "blocked" // by a limit of 0
	keySpent   keyState = "spent"
	keyRefused keyState = "refused" // lately, though it has room now
	keyUnknown keyState = "unknown"
	keyFine    keyState = "fine"
)

func stateOf(k *core.ProfiledKey) keyState {
	switch {
	case k.Unlimited:
		return keyFine
	case !k.Counted:
		return keyUnknown
	case k.Banned:
		return keyBanned
	case k.Spent && k.Limit+k.Granted == 0:
		return keyBlocked
	case k.Spent:
		return keySpent
	case k.RefusedLately:
		return keyRefused
	}
	return keyFine
}

func isClosed(k *core.ProfiledKey) bool { return k.Spent && !k.Shadow }

func resetWouldAdmit(k *core.ProfiledKey) bool {
	state := stateOf(k)
	return !k.Shadow && (state == keyBanned || state == keySpent || state == keyRefused)
}

// urgency puts first the rules that refuse the key.
func urgency(k *core.ProfiledKey) int {
	switch state := stateOf(k); {
	case k.Shadow || state == keyFine || state == keyUnknown:
		return 0
	case state == keyBanned:
		return 2
	}
	return 1
}

// fullness is the part of its budget that the key has used. Debt takes it past 1.
func fullness(k *core.ProfiledKey) float64 {
	if k.Unlimited || !k.Counted {
		return 0
	}
	return float64(k.Used) / float64(max(k.Terms.Capacity()+k.Granted, 1))
}

func nameOf(k *core.ProfiledKey) keyName { return keyName{k.Rule, pairs(k.Key), k.Given} }

func pairs(parts []core.KeyPart) (list [][2]string) {
	for _, part := range parts {
		list = append(list, [2]string{part.Name, part.Value})
	}
	return list
}

func describeKey(k *core.ProfiledKey) profiledKey {
	described := profiledKey{
		keyName:     nameOf(k),
		State:       stateOf(k),
		Overridden:  k.Overridden,
		Basis:       pairs(k.Basis),
		Missing:     k.Missing,
		Shadow:      k.Shadow,
		Unlimited:   k.Unlimited,
		Dollars:     k.Dollars,
		Counted:     k.Counted,
		Used:        k.Used,
		Granted:     k.Granted,
		Remaining:   k.Remaining,
		Fullness:    fullness(k),
		ResetMillis: k.ResetAfter.Milliseconds(),
		RetryMillis: k.RetryAfter.Milliseconds(),
		Recorded:    k.Recorded,
	}
	switch {
	case k.Fault != nil:
		described.Fault = k.Fault.Error()
	case k.Unlimited:
		described.Terms = "unlimited"
	default:
		described.Terms = words.Limit(k.Terms, k.Dollars)
		described.Grantable = k.Terms.Algorithm() == mete.AlgFixedWindow
	}
	return described
}
