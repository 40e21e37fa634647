// Package usage is mete usage, which exports what a rule's keys have used.
package usage

import "time"

// MaxRows is the most that a page can be asked for.
const MaxRows = 10_000

// A Page is the body of GET /v1/usage.
type Page struct {
	Rule string   `json:"rule"`
	Key  []string `json:"key"` // the names of its attributes, in order
	Rows []Row    `json:"rows"`
	// Dollars says that the rows' figures are millionths of a dollar.
	Dollars bool `json:"dollars,omitzero"`
	// Next is the cursor of the next page, or empty after the last.
	Next string `json:"next,omitempty"`
}

// A Row is what one key used in one period. End is exclusive. Both times are
// zero under a limit that has no fixed window.
type Row struct {
	Attributes map[string]string `json:"attributes"`
	Start      time.Time         `json:"period_start,omitzero"`
	End        time.Time         `json:"period_end,omitzero"`
	Used       int64             `json:"used"`
	Granted    int64             `json:"granted"`
}
