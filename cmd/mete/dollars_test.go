package main

import (
	"net/http"
	"testing"
)

func TestServeCountsAndGrantsDollars(t *testing.T) {
	n := startNode(t, inProcess, "serve", `
attributes: {tenant: {from: caller}}
rules:
  - {name: spend, key: [tenant], limit: $0.50/month, cost: llm.dollars}
  - {name: tokens, key: [tenant], limit: 100/month, cost: llm.tokens}
`, "--state-file", "off")
	const take = `{"attributes": {"tenant": "acme", "llm.model": "m", "llm.tokens": 7, "llm.dollars": 400000}}`
	wantAnswer(t, http.MethodPost, n.url("take"), take, `^200.*"remaining":100000`)
	wantAnswer(t, http.MethodPost, n.url("take"), take, `"limited"`)

	admin := "--admin=" + n.admin
	wantRun(t, 1, `needs its \$`, "grant", "spend", "tenant=acme", "--units", "5", admin)
	wantRun(t, 1, `remove the \$`, "grant", "tokens", "tenant=acme", "--units", "$5", admin)
	wantRun(t, 0, "^Granted", "grant", "spend", "tenant=acme", "--units", "$1.25", admin)
	n.wantUsage("acme", `"used":400000,"granted":1250000,.*"used":7,"granted":0,`)
}
