// Package quota writes the parts of RateLimit and RateLimit-Policy that depend only
// on a rule, so that they can be made once and not for each request.
package quota

import (
	"strconv"
	"time"

	"github.com/mete/mete"
)

// Name quotes a rule's name, which is printable ASCII. Of such text, Go escapes
// what a structured field does: quotes and backslashes.
func Name(rule string) string { return strconv.Quote(rule) }

// AppendPolicy appends one item of RateLimit-Policy. name is from [Name], and count
// is the limit's, or a node's share of it.
func AppendPolicy(b []byte, name string, limit *mete.Limit, count int64, dollars bool) []byte {
	b = append(b, name...)
	b = append(b, ";q="...)
	b = strconv.AppendInt(b, count, 10)
	if dollars { // qu takes only registered units, and none is money
		b = append(b, `;mete-unit="microdollars"`...)
	}
	if limit.Algorithm() == mete.AlgConcurrency {
		return append(b, `;qu="concurrent-requests"`...)
	}
	// w is whole seconds, and a rounded one would misstate the rate. A month has no
	// one length.
	period := limit.Period()
	if period%time.Second != 0 || limit.Calendar() == mete.Month {
		return b
	}
	b = append(b, ";w="...)
	return strconv.AppendInt(b, int64(period/time.Second), 10)
}
