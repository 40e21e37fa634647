package metrics_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/rules"
)

func Example() {
	store, err := mete.NewMemory()
	if err != nil {
		log.Fatal(err)
	}
	engine, err := rules.New(rules.Set{Rules: []rules.Rule{{Name: "all", Limit: mete.TokenBucket(2, time.Hour)}}}, store)
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry() // or the default one, with prometheus.MustRegister
	registry.MustRegister(metrics.New(engine, metrics.WithMemory(store)))

	for range 3 {
		req := engine.NewRequest(rules.ViaAPI)
		if _, err := engine.Take(context.Background(), req); err != nil {
			log.Fatal(err)
		}
		req.Release()
	}
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "mete_decision_duration_seconds" {
			fmt.Println(family.GetMetric()[0].GetHistogram().GetSampleCount(), "decisions")
		}
	}
	// Output: 3 decisions
}
