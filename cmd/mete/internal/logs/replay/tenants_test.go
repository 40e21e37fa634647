package replay

import (
	"encoding/json/v2"
	"fmt"
	"strings"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

const tenantAttributes = "attributes: {tenant: {from: caller}, tier: {from: caller}, zone: {from: caller}}\n"

func tenantLine(millis int, attributes, members string) string {
	return fmt.Sprintf(`{"time":%d.%03d,"attributes":{%s}%s}`+"\n", millis/1000, millis%1000, attributes, members)
}

func expectText(t *testing.T, s *Summary, parts ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(s.String()), " ")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in\n%s", part, s)
		}
	}
}

func TestWeightsCanBeTriedOnALog(t *testing.T) {
	var log strings.Builder
	for ms := 0; ms < 20_000; ms += 5 {
		log.WriteString(tenantLine(ms, `"tenant":"acme","tier":"3"`, ""))
		log.WriteString(tenantLine(ms, `"tenant":"bulk"`, ""))
		if ms%200 == 0 {
			log.WriteString(tenantLine(ms, `"tenant":"corner"`, ""))
		}
	}
	const rule = "rules: [{name: database, limit: 100/s, fair: {by: [tenant], weight: tier}}]"
	s := summarize(t, tenantAttributes+rule, Options{}, log.String())
	got := s.Rules[0].Tenants
	if got.Count != 3 || got.AtLeast || got.Total.Offered != 8100 || got.Total.Admitted != s.Allowed {
		t.Fatalf("got %+v", got)
	}
	acme, bulk, corner := got.List[0], got.List[1], got.List[2]
	if ratio := acme.AdmittedUnits / bulk.AdmittedUnits; acme.Weight != 3 || ratio < 2.5 || ratio > 3.5 {
		t.Errorf("weights of 3 and 1 gave %+v and %+v", acme, bulk)
	}
	if corner.Name != "corner" || corner.Offered != 100 || corner.Admitted != 100 {
		t.Errorf("the small tenant got %+v", corner)
	}
	expectText(t, s, "database, by tenant", "corner 1 100 100 100.0%")
}

func TestATenantsFiguresTellWhyItWasRefused(t *testing.T) {
	const yaml = tenantAttributes + `rules:
  - name: db
    key: [zone]
    limit: 100/h
    fair: {by: [tenant]}
    overrides: [{match: {tier: batch}, headroom: 50%}]
  - {name: closed, match: {tier: closed}, limit: 0/s}`
	const ann = `"zone":"eu","tenant":"ann"`
	s := summarize(t, yaml, Options{}, tenantLine(0, ann, `,"cost":80`)+
		tenantLine(0, ann, "")+ // over its share
		tenantLine(0, ann, `,"cost":30`)+ // over the budget
		tenantLine(0, ann+`,"tier":"batch"`, "")+
		tenantLine(0, ann, `,"peek":true`)+
		tenantLine(0, `"zone":"us","tenant":"ann","tier":"closed"`, ""))
	got, err := json.Marshal(s.Rules[0].Tenants.List)
	const want = `[{"name":"ann","key":"eu","weight":1,"offered":4,"admitted":1,"offered_units":112,"admitted_units":80,` +
		`"refused_for_fairness":1,"refused_for_headroom":1},` +
		`{"name":"ann","key":"us","weight":1,"offered":1,"admitted":0,"offered_units":1,"admitted_units":0,` +
		`"refused_for_fairness":0,"refused_for_headroom":0}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
	if s.Rules[1].Tenants != nil {
		t.Error("a plain rule has tenants")
	}
	expectText(t, s, "eu: ann 1 4 1 25.0% 100.0% 1")
}

func TestTenantsAreReadFromAnAccessLog(t *testing.T) {
	const ip = "192.0.2.1"
	log := logLine(ip, 1, "/?t=secret-a") + logLine(ip, 1, "/?t=secret-a") + logLine(ip, 1, "/?t=secret-b") +
		logLine("192.0.2.2", 1, "/")
	s := summarize(t, `attributes: {t: {query: t}, h: {header: X-Team}, tier: {from: caller}}
rules:
  - {name: by-query, limit: 100/s, fair: {by: [t]}}
  - {name: by-client, limit: 100/s, fair: {by: [ip]}}
  - {name: by-header, limit: 100/s, fair: {by: [h]}}
  - {name: weighted, limit: 100/s, fair: {by: [ip], weight: tier}}`, Options{}, log)
	if got := s.Rules[0].Tenants; got.Count != 3 || got.List[0].Offered != 2 || strings.Contains(s.String(), "secret") {
		t.Errorf("got %+v in\n%s", got, s)
	}
	expectText(t, s, "192.0.2.1 1 3 3 100.0% 75.0% 0",
		"by-header: not evaluated, as the log lacks the header X-Team.",
		"weighted: not evaluated, as the log lacks the attribute tier.")
}

func TestALongListOfTenantsIsCutAndSaysSo(t *testing.T) {
	var log strings.Builder
	for i := range 25 {
		log.WriteString(tenantLine(0, fmt.Sprintf(`"tenant":"t%d"`, i), ""))
	}
	const rule = "rules: [{name: db, limit: 100/s, fair: {by: [tenant]}}]"
	s := summarize(t, tenantAttributes+rule, Options{}, log.String())
	expectText(t, s, "(5 more) - 5 5 100.0% 20.0% 0 --json lists every tenant.")
	if got := len(s.Rules[0].Tenants.List); got != 25 {
		t.Errorf("listed %d", got)
	}
}

func TestAFloodOfTenantsTakesBoundedRoom(t *testing.T) {
	const room, flood = 64, 1000
	set := parse(t, tenantAttributes+"rules: [{name: db, limit: 100000/s, fair: {by: [tenant]}}]")
	memory, err := mete.NewMemory()
	if err != nil {
		t.Fatal(err)
	}
	engine, err := rules.New(set, memory)
	if err != nil {
		t.Fatal(err)
	}
	tally := newTenantTally(&set.Rules[0], room)
	take := func(tenant string) {
		r := engine.NewRequest(rules.ViaAPI)
		defer r.Release()
		if err := r.Set("tenant", tenant); err != nil {
			t.Fatal(err)
		}
		result, err := engine.Take(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		tally.add(&result.Limits[0], result)
	}
	for i := range flood {
		take("busy")
		take(fmt.Sprint("t", i))
	}
	got := tally.tenants(false)
	if len(got.List) > room || !got.AtLeast || got.Total.Offered != 2*flood || got.List[0].Offered != flood {
		t.Errorf("kept %d, with %+v first, of %+v", len(got.List), got.List[0], got.Total)
	}
	var text strings.Builder
	got.write(&text)
	if !strings.Contains(text.String(), "(about ") || !strings.Contains(text.String(), "at least these counts") {
		t.Errorf("got\n%s", &text)
	}
}
