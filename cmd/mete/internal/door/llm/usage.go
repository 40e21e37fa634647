package llm

import (
	"errors"
	"math"
	"strconv"
)

// Usage is a call's tokens. Input includes both cache figures.
type Usage struct{ Input, CachedInput, CacheWrite, Output int64 }

func newUsage(input, cached, written, output count) Usage {
	return Usage{
		Input:       int64(max(input, cached+written)),
		CachedInput: int64(cached),
		CacheWrite:  int64(written),
		Output:      int64(output),
	}
}

// A report is an API's usage object. A stream's are decoded one over another, so omitted counts stand.
type report interface{ usage() Usage }

// A count is a number of tokens in a report.
type count int64

// maxCount is beyond any call, and keeps sums far from overflow.
const maxCount = 1e12

// UnmarshalJSON takes a null as an omitted count.
func (c *count) UnmarshalJSON(raw []byte) error {
	if string(raw) == "null" {
		return nil
	}
	n, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || n < 0 || n > maxCount {
		return errors.New("not a number of tokens")
	}
	*c = count(math.Ceil(n))
	return nil
}
