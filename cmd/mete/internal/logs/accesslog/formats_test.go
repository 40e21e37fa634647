package accesslog

import (
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

const (
	istio = `[2027-01-15T08:00:07.250Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 135 12 11 "-" "ua" "id" ` +
		`"a.test" "10.0.0.1:80" inbound|8000|| 127.0.0.6:41854 10.0.0.1:80 192.0.2.1:37652 ` +
		`outbound_.8000_._.a.test default`
	istioJSON = `{"authority":"a.test","downstream_remote_address":"192.0.2.1:37652","duration":12,"method":"GET",` +
		`"path":"/a","protocol":"HTTP/1.1","request_id":"id","response_code":200,` +
		`"start_time":"2027-01-15T08:00:07.250Z","user_agent":"ua","x_forwarded_for":null}`
	gateway = `{":authority":"a.test","downstream_remote_address":"192.0.2.1:37652","duration":12,"method":"GET",` +
		`"protocol":"HTTP/1.1","response_code":200,"start_time":"2027-01-15T08:00:07.250Z","user-agent":"ua",` +
		`"x-envoy-origin-path":"/a","x-forwarded-for":"-","x-request-id":"id"}`
	cloudflare = `{"ClientIP":"192.0.2.1","ClientRequestHost":"a.test","ClientRequestMethod":"GET",` +
		`"ClientRequestURI":"/a","EdgeEndTimestamp":1800000007262000000,"EdgeResponseBytes":69,` +
		`"EdgeResponseStatus":200,"EdgeStartTimestamp":1800000007250000000,"RayID":"3a6050bcbe121a87"}`
	haproxy = `192.0.2.1:33317 [15/Jan/2027:08:00:07.250] in static/s1 1/0/3/6/12 200 2750 - - ---- 1/1/1/1/0 0/0 ` +
		`"GET /a HTTP/1.1"`
	iisFields = "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) " +
		"cs(Referer) sc-status sc-substatus sc-win32-status time-taken\n"
	iisLine = "2027-01-15 08:00:07 10.0.0.1 GET /a b=c+d 443 - 192.0.2.1 u+a - 200 0 0 12"
	iis     = "#Software: Microsoft Internet Information Services 10.0\n#Version: 1.0\n" +
		"#Date: 2027-01-15 08:00:07\n" + iisFields + iisLine
	cloudFront = "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem " +
		"sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id " +
		"x-host-header cs-protocol cs-bytes time-taken x-forwarded-for\n" +
		"2027-01-15\t08:00:07\tLAX1\t392\t192.0.2.1\tGET\td1.cloudfront.net\t/a%2520b\t200\t-\tu%20a+\t-\tk=v\tHit\t" +
		"id==\ta.test\thttps\t23\t0.012\t::2,%20::3"

	wantMesh    = "250ms|192.0.2.1|GET /a|host=a.test|200|took=12ms|U=ua|X="
	wantHAProxy = "250ms|192.0.2.1|GET /a|200|took=12ms"
	wantIIS     = "-12ms|192.0.2.1|GET /a?b=c+d|200|took=12ms|whole|U=u a"
	// atEnd is when the requests ended. In front of HAProxy's lines, it tells their zone.
	atEnd = "2027-01-15T08:00:07.262000000Z "
)

var edgeLines = [][2]string{
	{istio, wantMesh},
	{edit(istio, `200 - via_upstream - "-"`, `200 UF,URX reset{a_b} - "TLS error: "x" 1"`), wantMesh},
	{edit(istio, "via_upstream - ", ""), wantMesh},
	{edit(istio, "192.0.2.1:37652", "[::1]:0", `"-" "ua"`, `"::2,::1" "u" "a"`),
		`250ms|::1|GET /a|host=a.test|200|took=12ms|U=u" "a|X=::2,::1`},
	{istioJSON, wantMesh},
	{gateway, wantMesh},
	{edit(gateway, ":200", `:"200"`, ":12", `:"12"`), wantMesh},
	{cloudflare, "250ms|192.0.2.1|GET /a|host=a.test|200|took=12ms"},
	{edit(cloudflare, "1800000007262000000", `"2027-01-15T08:00:08Z"`, "1800000007250000000", `"2027-01-15T08:00:07Z"`,
		`"RayID"`, `"ClientRequestUserAgent":"ua","RequestHeaders":{"x-forwarded-for":"::2"},"RayID"`),
		"0s|192.0.2.1|GET /a|host=a.test|200|whole|U=ua|X=::2"},
	{atEnd + haproxy, wantHAProxy},
	{atEnd + edit(haproxy, "08:00", "13:45"), wantHAProxy},
	{atEnd + edit(haproxy, `"GET`, `{a b|c} {} "GET`) + " 0/0/0/0/0 a.test/TLSv1.3/TLS_AES_256_GCM_SHA384", wantHAProxy},
	{atEnd + edit(haproxy, `"`, `\"`), wantHAProxy},
	{atEnd + edit(haproxy, ` HTTP/1.1"`, ""), wantHAProxy},
	{atEnd + edit(haproxy, "192.0.2.1", "::1", "/a HTTP/1.1", "https://a.test/#22#23 HTTP/2.0", "/12", "/+12"),
		`250ms|::1|GET /"#|host=a.test|200`},
	{atEnd + edit(haproxy, "GET /a HTTP/1.1", "<BADREQ>", " 200 ", " -1 "), "250ms|192.0.2.1| |0|took=12ms"},
	{iis, wantIIS},
	{"#Fields: c-ip cs(Cookie) X-Forwarded-For time date\n::1 a=b+c;+d=e ::2,+::3 08:00:07.25 2027-01-15",
		"250ms|::1|X=::2, ::3|C=a=b+c; d=e"},
	{cloudFront, "-12ms|192.0.2.1|GET /a%20b|host=a.test|200|took=12ms|whole|U=u a+|X=::2, ::3|C=k=v"},
}

func TestReadsMeshesBalancersAndCDNs(t *testing.T) {
	for _, c := range edgeLines {
		got, s := readText(t, c[0])
		if len(got) != 1 || got[0] != c[1] || s.Unreadable().Count > 0 {
			t.Errorf("%s:\ngot  %q, %v\nwant %q", c[0], got, s.Unreadable(), c[1])
		}
	}
}

func TestAMeshsTCPConnectionsAreNoRequests(t *testing.T) {
	got, s := readText(t, edit(istio, "GET /a HTTP/1.1", "- - -")+"\n"+
		edit(istioJSON, `"GET"`, "null", `"HTTP/1.1"`, "null")+"\n"+common)
	if !slices.Equal(got, []string{plain}) || s.Unreadable().Count > 0 {
		t.Errorf("got %q and %v", got, s.Unreadable())
	}
}

func TestW3CFieldsHoldUntilTheNextOfTheirOwnLog(t *testing.T) {
	const short, wantShort = "#Fields: c-ip date time\n", "0s|::1|whole"
	const shortLine = "::1 2027-01-15 08:00:07\n"
	got, s := read(t, Options{},
		textLog(iis+"\n"+short+shortLine+common+"\n"+iisFields+iisLine),
		textLog("a | "+iisFields+"b | "+short+"a | "+iisLine+"\nb | "+shortLine),
		textLog(common+"\n"+iisLine))
	want := []string{wantIIS, wantIIS, wantIIS, wantShort, plain, wantShort, plain}
	bad := s.Unreadable()
	if !slices.Equal(got, want) || bad.Count != 1 || !strings.Contains(bad.First[0], "#Fields") {
		t.Errorf("got %q and %v", got, bad)
	}
}

func TestDamagedEdgeLinesAreNamed(t *testing.T) {
	for _, c := range [][2]string{
		{iisFields + iisLine[:40], "as many"},
		{iisFields + "web " + iisLine, "as many"},
		{iisFields + edit(iisLine, "01-15", "02-31"), "2027-02-31"},
		{iisFields + edit(iisLine, " 200 ", " OK "), "status"},
		{"#Fields: date time cs-method\n2027-01-15 08:00:07 GET", "c-ip"},
		{`192.0.2.1:33317 [15/Jan/2027:08:00:07.250] in static/s1 0/0/5007 212 -- 0/0/0/0/3 0/0`, "option httplog"},
		{edit(haproxy, "15/Jan", "31/Feb"), "31/Feb"},
		{istio[:strings.Index(istio, ":37652")], "Istio"},
	} {
		got, s := readText(t, common+"\n"+c[0])
		if bad := s.Unreadable(); len(got) != 1 || bad.Count != 1 || !strings.Contains(bad.First[0], c[1]) {
			t.Errorf("%s: got %q and %v, want %q", c[0], got, bad, c[1])
		}
	}
}

func TestHAProxysTimeIsLocalAndTheSummarySaysSo(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	winter := edit(haproxy, "08:00", "03:00")
	summer := edit(haproxy, "15/Jan/2027:08", "15/Jul/2027:04")
	got, s := read(t, Options{Zone: newYork}, textLog(winter+"\n"+summer))
	want := []string{wantHAProxy, "4344h0m0.25s|192.0.2.1|GET /a|200|took=12ms"}
	if !slices.Equal(got, want) || len(s.Notes()) != 1 || !strings.Contains(s.Notes()[0], "TZ") {
		t.Errorf("got %q and %q", got, s.Notes())
	}
	got, s = read(t, Options{Zone: newYork}, textLog(atEnd+haproxy))
	if !slices.Equal(got, want[:1]) || len(s.Notes()) > 0 {
		t.Errorf("with a zone in the prefix, got %q and %q", got, s.Notes())
	}
}
