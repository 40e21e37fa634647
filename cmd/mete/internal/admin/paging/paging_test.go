package paging

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
)

func TestAQueryChoosesPartOfAList(t *testing.T) {
	all := make([]int, 30)
	for i := range all {
		all[i] = i
	}
	for query, want := range map[string]string{
		"":                               fmt.Sprintf("{%v 0 30}", all[:First]),
		"n=2":                            "{[0 1] 0 30}",
		"n=2&offset=5":                   "{[5 6] 5 30}",
		"offset=29":                      "{[29] 29 30}",
		"n=2&offset=9223372036854775807": "{[28 29] 28 30}",
		"n=101":                          "n is the number",
		"n=-1":                           "n is the number",
		"n=all":                          "n is the number",
		"offset=-1":                      "offset is the number",
		"offset=x":                       "offset is the number",
	} {
		values, _ := url.ParseQuery(query)
		window, err := Parse(values)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(Map(Cut(all, window), strconv.Itoa))
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", query, got, want)
		}
	}
}
