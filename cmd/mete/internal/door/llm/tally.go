package llm

import "encoding/json/v2"

// A tally is what a response has said so far. A response is one JSON document, or a stream of them.
type tally struct {
	report          report
	closesWithUsage bool // a chunk with usage alone is the API's last

	usage     Usage // zero until there is one; some servers send zeros in its place
	textBytes int64
	finished  bool  // the model has said that it is done
	final     bool  // usage came when it was done, or later
	covered   int64 // textBytes after the last document that had usage
	current   document
}

// A document is the facts about one JSON object at the top of a response.
type document struct {
	hasUsage   bool
	hasCounts  bool // its usage could be read, and was not all zeros
	hasPayload bool
	finishes   bool
	complete   bool
}

// onlyUsage reports whether the document is a chunk that carries usage and nothing else.
func (d document) onlyUsage() bool { return d.complete && d.hasUsage && !d.hasPayload }

func (t *tally) addUsage(raw []byte, r role) {
	t.current.hasUsage = true
	if err := json.Unmarshal(raw, t.report); err != nil {
		return // the call is then charged as one with no usage
	}
	usage := t.report.usage()
	if usage == (Usage{}) {
		return
	}
	t.usage = usage
	t.current.hasCounts = true
	if r == finalUsage {
		t.current.finishes = true
	}
}

// endDocument closes the current document, which is the whole response if alone is set.
func (t *tally) endDocument(alone bool) {
	t.current.complete = true
	closingChunk := t.closesWithUsage && t.current.onlyUsage()
	if alone || closingChunk || t.current.finishes {
		t.finished = true
	}
	if t.current.hasCounts {
		t.covered = t.textBytes
		t.final = t.finished
	}
}

// total returns the final usage, or else what is known with estimates for the rest.
func (t *tally) total(inputEstimate int64) (u Usage, reported bool) {
	u = t.usage
	if t.final && t.covered == t.textBytes {
		return u, true
	}
	if u.Input == 0 {
		u.Input = inputEstimate
	}
	u.Output = max(u.Output, tokensIn(t.textBytes))
	return u, false
}
