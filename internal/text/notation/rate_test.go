package notation

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
)

var spellings = map[string]Rate{
	"100/s":                   {Count: 100, Period: time.Second},
	"100 per minute":          {Count: 100, Period: time.Minute},
	"100r/m":                  {Count: 100, Period: time.Minute},
	"100/M":                   {Count: 100, Period: time.Minute},
	"100 requests per 2 mins": {Count: 100, Period: 2 * time.Minute},
	" 100 req / sec ":         {Count: 100, Period: time.Second},
	"1,000/hour":              {Count: 1000, Period: time.Hour},
	"1_000_000/h":             {Count: 1e6, Period: time.Hour},
	"1\u00a0000/h":            {Count: 1000, Period: time.Hour},
	"010/s":                   {Count: 10, Period: time.Second},
	"0/s":                     {Period: time.Second},
	"5/15m":                   {Count: 5, Period: 15 * time.Minute},
	"5/1h30m":                 {Count: 5, Period: 90 * time.Minute},
	"5/250ms":                 {Count: 5, Period: 250 * time.Millisecond},
	"1/1.5s":                  {Count: 1, Period: 1500 * time.Millisecond},
	"1/399.999999d":           {Count: 1, Period: 400*Day - 86400*time.Microsecond},
	"10/Day":                  {Count: 10, Period: Day, Calendar: true},
	"10 per week":             {Count: 10, Period: Week, Calendar: true},
	"10 per Month":            {Count: 10, Period: Month, Calendar: true},
	"10/24h":                  {Count: 10, Period: Day},
	"10/1d":                   {Count: 10, Period: Day},
	"Unlimited":               {Unlimited: true},
}

var mistakes = map[string]string{
	"":                         "like 100/min",
	"100":                      "write 100/s",
	"/s":                       "not a whole number",
	"100/":                     "not a period",
	"100/60":                   "with its unit",
	"100/0s":                   "out of range",
	"100/-1s":                  "positive",
	"-1/s":                     "from 0 up",
	"0.5/s":                    "not a whole number",
	"1,5/s":                    "not a whole number",
	"10k/day":                  "not a whole number",
	"1.000/h":                  `thousands or a fraction; write a whole number, like "1000"`,
	"1/1.000s":                 "thousands or a fraction",
	"10/minuet":                `did you mean "minute"?`,
	"10/fortnight":             "use ms, s, min",
	"10/min extra":             `"extra" follows the period`,
	"10/min 5s":                `"5s" follows the period`,
	"10/5s 5s":                 `"5s" follows the period`,
	"10/min, 100/h":            "follows the period",
	"10/2 months":              "30d",
	"10/monht":                 `did you mean "month"?`,
	"1/0.0000001s":             "microseconds",
	"1/99999999999999d":        "out of range",
	"99999999999999999999/s":   "too large",
	strings.Repeat("1", 1<<10): "too long",
}

func TestRatesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range spellings {
		if got, err := ParseRate(text); got != want || err != nil {
			t.Errorf("ParseRate(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestMistakesNameTheirFix(t *testing.T) {
	for text, want := range mistakes {
		if got, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseRate(%q) = %+v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseRate(text)
		switch {
		case err != nil:
			if !strings.Contains(err.Error(), "write") && !strings.Contains(err.Error(), "; ") || strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Fatalf("%q: the error %q has no fix, or is not plain text", text, err)
			}
		case r.Unlimited:
		case r.Count < 0 || r.Period <= 0:
			t.Fatalf("%q gave %+v", text, r)
		case r.Period <= 400*Day:
			again := fmt.Sprintf("%d per %s", r.Count, FormatPeriod(r.Period))
			if back, err := ParseRate(again); err != nil || back.Count != r.Count || back.Period != r.Period {
				t.Fatalf("%q gave %+v, but %q gave %+v, %v", text, r, again, back, err)
			}
		}
	})
}
