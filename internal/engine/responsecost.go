package engine

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/mete/mete"
)

// responseMark and a header's name make the name of a hold's cost.
const responseMark = "response header "

// AllowResponseCosts says that the engine's HTTP door calls [NoteResponse], so that
// rules may take a cost from a response's header.
func (e *Engine) AllowResponseCosts() { e.responseCosts.Store(true) }

// NoteResponse moves the costs in a response's headers to its ticket, which may be nil,
// for [Finish] to settle. A missing header keeps the estimate. So does a bad one, which
// the error describes.
func NoteResponse(t *Ticket, h http.Header) (err error) {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.holds {
		costName := t.holds[i].byAttribute
		name, isHeader := strings.CutPrefix(costName, responseMark)
		if !isHeader || h[name] == nil {
			continue
		}
		text := strings.Join(h[name], ", ")
		delete(h, name)
		n, bad := strconv.ParseUint(text, 10, 64)
		if bad != nil || n > mete.MaxUnits {
			err = errors.Join(err, fmt.Errorf("%s is %.32q, not a whole number from 0 to below 10^15", name, text))
			continue
		}
		t.noteCosts(&Usage{Attributes: map[string]int64{costName: int64(n)}})
	}
	return err
}
