// Package accesslog reads the requests of access logs, and puts them in time
// order in bounded memory. Each line's content says which format it has.
package accesslog

import (
	"fmt"
	"strings"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

// Request is one logged request: a take, or else an HTTP request. Its strings
// never change, but share memory with those of many others: clone what you keep.
type Request struct {
	Log       int   // in [Stream.Names]
	Line      int   // from 1
	UnixMicro int64 // of its start
	Duration  time.Duration
	Take      *wire.Take
	// Method and Target are empty if the server could not read the request.
	Client, Method, Target, Host string
	Status                       int // 0 if there was no response
	Has                          Fields

	headerNames []string
	headers     []string // loggedMark and the value, or empty if the log does not say
}

// loggedMark tells a header that was logged as absent from one that was not logged.
const loggedMark = ":"

// Fields is the set of things that a line records.
type Fields uint8

// The members of [Fields].
const (
	HasClient Fields = 1 << iota
	HasTarget        // and the method
	HasHost
	HasStatus
	HasDuration
	WholeSeconds // the time has no fraction
)

// Header returns the value of one of [Options.Headers], which is empty if the
// request had none, and whether the log says so at all.
func (r *Request) Header(name string) (value string, logged bool) {
	for i, kept := range r.headerNames {
		if r.headers[i] != "" && strings.EqualFold(kept, name) {
			return r.headers[i][len(loggedMark):], true
		}
	}
	return "", false
}

// Faults counts lines that were left out, and describes the first few.
type Faults struct {
	Count int64    `json:"count"`
	First []string `json:"first"`
}

const faultsDescribed = 10

// Add counts one line.
func (f *Faults) Add(log string, line int, err error) {
	f.Count++
	if f.Count <= faultsDescribed {
		f.First = append(f.First, fmt.Sprintf("%s, line %d: %v", log, line, err))
	}
}

func (f *Faults) join(other Faults) {
	f.Count += other.Count
	kept := min(len(other.First), faultsDescribed-len(f.First))
	f.First = append(f.First, other.First[:kept]...)
}
