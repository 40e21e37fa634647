package llm

import (
	"context"
	"errors"
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

func TestAFleetRecordsTheProvidersLedgerToTheMillionth(t *testing.T) {
	const streams = 200
	redis := redistest.Start(t)
	gate := newGate(t, streams)
	p := startProvider(t, script{pause: gate.wait})
	var nodes []*gateway
	for range 3 {
		nodes = append(nodes, startGateway(t, p, "", "--store", redis.URL, "--store-timeout", "10s"))
	}

	// Every seventh client hangs up at the first text.
	results := make(chan error, streams)
	for i := range streams {
		go func() {
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			c := nodes[i%len(nodes)].newCall(true)
			if i%7 == 0 {
				c.onText = hangUp
			}
			results <- clients[i%len(clients)].ask(ctx, c)
		}()
	}

	var held spend
	for range streams {
		await(t, "all streams to be open at once", gate.arrived)
		held = held.plus(bill{fresh: 100, visible: maxOutput}.spend())
	}
	nodes[0].expect(held)

	gate.open()
	for range streams {
		err := await(t, "a stream to end", results)
		if err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	}
	for _, node := range nodes {
		node.expect(p.billed())
	}
	t.Logf("recorded and billed: %+v", p.billed())
}
