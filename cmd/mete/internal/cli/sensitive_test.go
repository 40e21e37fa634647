package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestSensitiveTextPrintsMasked(t *testing.T) {
	for text, want := range map[Sensitive]string{
		"redis://localhost:6379":               "redis://localhost:6379",
		"ann@example.com":                      "ann@example.com",
		"--token=":                             "--token=",
		"redis://ann:s3@cret%zz@localhost:x/1": "redis://xxxxx@localhost:x/1",
		"redis://localhost?Password=s3cret":    "redis://localhost?Password=xxxxx",
		"METE_TOKEN=s3cret":                    "METE_TOKEN=xxxxx",
		"-----BEGIN PRIVATE KEY-----\ns3cret":  "-----BEGINxxxxx",
	} {
		got := fmt.Sprintf("%v %s %q %#v", text, text, text, text)
		if got != fmt.Sprintf("%s %s %q %q", want, want, want, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzAPasswordIsNeverPrinted(f *testing.F) {
	f.Add("ann", "@/%zz")
	f.Add("token=", "://")
	f.Fuzz(func(t *testing.T, user, tail string) {
		text := Sensitive("redis://" + user + ":s3cret" + tail + "@localhost")
		if strings.Contains(text.String(), "s3cret") {
			t.Errorf("%q prints as %q", text.Reveal(), text)
		}
	})
}
