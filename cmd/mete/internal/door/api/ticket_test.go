package api

import (
	"encoding/json/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTicketsOverTheAPI(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, "{name: llm, key: [tenant], limit: 1000/month, cost: tokens}")
		var answer struct {
			Ticket string `json:"ticket"`
		}
		if err := json.Unmarshal(post(s, `{"attributes":{"tenant":"acme","tokens":900},"hold_ms":2000}`).Body.Bytes(), &answer); err != nil {
			t.Fatal(err)
		}
		for _, step := range []struct {
			after      time.Duration
			path, body string
			status     int
			text       string
		}{
			{0, "settle", `{}`, 400, "missing"},
			{0, "settle", `{"ticket":1}`, 400, "string"},
			{0, "settle", `{"ticket":"nonsense"}`, 404, "malformed"},
			{0, "settle", `{"ticket":"$","status":99}`, 400, "100 to 599"},
			{0, "settle", `{"ticket":"$","hold_ms":5}`, 400, "unknown field"},
			{0, "settle", `{"ticket":"$","attributes":{"tokens":"many"}}`, 400, "whole number"},
			{0, "settle", `{"ticket":"$","cost":512}`, 400, "tokens"},
			{0, "renew", `{"ticket":"$","cost":950}`, 400, "tokens"},
			{0, "take", `{"attributes":{},"hold_ms":0}`, 400, "hold_ms"},
			{time.Second, "renew", `{"ticket":"$","hold_ms":9000}`, 200, "renewed"},
			{5 * time.Second, "settle", `{"ticket":"$","attributes":{"tenant":"acme","tokens":512},"status":200}`, 200, "settled"},
			{0, "settle", `{"ticket":"$","attributes":{"tokens":512}}`, 200, "settled"},
			{0, "settle", `{"ticket":"$","attributes":{"tokens":0}}`, 404, "already settled at another cost"},
			{0, "renew", `{"ticket":"$"}`, 404, "ended"},
			{time.Minute, "settle", `{"ticket":"$"}`, 404, "ended"},
			{0, "take", `{"attributes":{"tenant":"acme","tokens":0}}`, 200, `"remaining":488`},
		} {
			time.Sleep(step.after)
			w := send(s, http.MethodPost, "/v1/"+step.path, strings.NewReader(strings.Replace(step.body, "$", answer.Ticket, 1)))
			if w.Code != step.status || !strings.Contains(w.Body.String(), step.text) {
				t.Errorf("%+v: got %d %s", step, w.Code, w.Body)
			}
		}
	})
}

func TestReportedCostIsRecordedOrRefused(t *testing.T) {
	for _, c := range []struct {
		hold, answer, remaining string
		status                  int
	}{
		{"", "hold_ms", `"remaining":990`, 400},
		{`,"hold_ms":300`, "settled", `"remaining":100`, 200},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(t, "{name: llm, key: [tenant], limit: 1000/month, cost: tokens}, "+
				"{name: slots, algorithm: concurrency, limit: 5000}")
			var answer struct {
				Ticket string `json:"ticket"`
			}
			taken := post(s, `{"attributes":{"tenant":"acme","tokens":10}`+c.hold+"}")
			if err := json.Unmarshal(taken.Body.Bytes(), &answer); err != nil {
				t.Fatal(err)
			}
			time.Sleep(500 * time.Millisecond)
			body := `{"ticket":"` + answer.Ticket + `","attributes":{"tokens":900}}`
			w := send(s, http.MethodPost, "/v1/settle", strings.NewReader(body))
			if w.Code != c.status || !strings.Contains(w.Body.String(), c.answer) {
				t.Errorf("%+v: got %d %s", c, w.Code, w.Body)
			}
			after := post(s, `{"attributes":{"tenant":"acme","tokens":0}}`).Body.String()
			if !strings.Contains(after, c.remaining) {
				t.Errorf("%+v: then %s", c, after)
			}
		})
	}
}
