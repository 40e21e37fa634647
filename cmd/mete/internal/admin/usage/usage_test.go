package usage

import (
	"encoding/csv"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/client"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

func pageOf(attribute string, values ...string) *Page {
	page := &Page{Rule: "monthly", Key: []string{attribute}}
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, value := range values {
		key := map[string]string{attribute: value}
		page.Rows = append(page.Rows, Row{key, start, start.AddDate(0, 1, 0), 7, 2})
	}
	return page
}

func TestCellsStayTextInASpreadsheet(t *testing.T) {
	for value, want := range map[string]string{
		"acme": "acme", "42": "42", "a=b": "a=b", "a,\"b\"\n=1": "a,\"b\"\n=1", "": "",
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "＝1": "'＝1", "'a": "''a",
		"\t=1": "'\t=1", "\r=1": "'\r=1", " =1": "' =1", "\x00=1": "'\x00=1", "\ufeff=1": "'\ufeff=1",
		"007": "'007", "1e5": "'1e5", "12E-3": "'12E-3", "1.50": "'1.50", "1,000": "'1,000", ".5": "'.5", "5%": "'5%",
		"123456789012": "'123456789012", "1-2": "'1-2", "2027-01-15": "'2027-01-15", "3/4": "'3/4", "1:30": "'1:30",
		"0": "0", "12345678901": "12345678901", "192.0.2.1": "192.0.2.1", "e5": "e5", "7a": "7a", "1e5f": "1e5f",
	} {
		text := format{}.rows(pageOf("tenant", value))
		lines, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		if err != nil || len(lines) != 1 || lines[0][0] != want {
			t.Errorf("%q: got %q, %v; want %q", value, lines, err, want)
		}
	}
	shown := string(format{onTerminal: true}.rows(pageOf("tenant", "a\x1b[2J")))
	if !strings.HasPrefix(shown, `a\x1b[2J,`) {
		t.Errorf("a terminal gets %q", shown)
	}
}

func TestBothFormatsHaveTheSameNames(t *testing.T) {
	page := pageOf("used", `="a"`)
	if got := string(format{}.header(page.Key)); got != "key.used,period_start,period_end,used,granted\n" {
		t.Errorf("the header is %q", got)
	}
	const period = `"period_start":"2027-01-01T00:00:00Z","period_end":"2027-02-01T00:00:00Z"`
	if got := string(jsonLines(page)); got != `{"key.used":"=\"a\"",`+period+`,"used":7,"granted":2}`+"\n" {
		t.Errorf("the line is %s", got)
	}
	page.Rows[0] = Row{Attributes: map[string]string{"used": "a"}}
	if got := string(format{}.rows(page)) + string(jsonLines(page)); got != "a,,,0,0\n"+`{"key.used":"a","used":0,"granted":0}`+"\n" {
		t.Errorf("without a period, got %s", got)
	}
}

// pager is a node with three pages of a row each. It cuts short the answers
// from the second on, as long as faults remain.
func pager(t *testing.T, faults int64) cli.Sensitive {
	var left atomic.Int64
	left.Store(faults)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/mark" {
			_ = json.MarshalWrite(w, wire.Mark{Rule: "monthly", Shared: true})
			return
		}
		n, _ := strconv.Atoi(r.FormValue("cursor"))
		if n > 0 && left.Add(-1) >= 0 {
			w.Header().Set("Content-Length", "1000")
			fmt.Fprint(w, `{"rule": "monthly", "rows": [`)
			return
		}
		page := pageOf("tenant", fmt.Sprint("t", n))
		if n < 2 {
			page.Next = strconv.Itoa(n + 1)
		}
		_ = json.MarshalWrite(w, page)
	}))
	t.Cleanup(server.Close)
	return cli.Sensitive(server.URL)
}

func TestAnExportIsWholeOrSaysThatItIsNot(t *testing.T) {
	for name, c := range map[string]struct {
		nodes            []cli.Sensitive
		tenants, failure string
	}{
		"a lost page":        {[]cli.Sensitive{pager(t, 1)}, "tenant t0 t1 t2", ""},
		"a node that goes":   {[]cli.Sensitive{pager(t, 99), pager(t, 0)}, "tenant t0 t1 t2", ""},
		"the only node goes": {[]cli.Sensitive{pager(t, 99)}, "tenant t0", "broke off after 1 row, and is not complete"},
	} {
		var out, notes strings.Builder
		err := Command{Nodes: client.Config{Addresses: c.nodes}, Rule: "monthly"}.Run(t.Context(), &out, &notes)
		var tenants []string
		for line := range strings.Lines(out.String()) {
			tenants = append(tenants, strings.Split(line, ",")[0])
		}
		asExpected := (err == nil) == (c.failure == "") && strings.Contains(fmt.Sprint(err), c.failure)
		if strings.Join(tenants, " ") != c.tenants || !asExpected || notes.Len() > 0 {
			t.Errorf("%s: got %v, %v and the notes %q", name, tenants, err, notes.String())
		}
	}
}
