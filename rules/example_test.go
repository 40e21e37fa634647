package rules_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

func Example() {
	store, err := mete.NewMemory()
	if err != nil {
		log.Fatal(err)
	}
	engine, err := rules.New(rules.Set{
		Attributes: []rules.Attribute{{Name: "tenant"}},
		Rules: []rules.Rule{{
			Name:  "api",
			Key:   []string{"tenant"},
			Limit: mete.TokenBucket(1, time.Hour),
			Overrides: []rules.Override{
				{Match: rules.Match{"tenant": {"acme"}}, Limit: mete.TokenBucket(100, time.Hour)},
			},
		}},
	}, store)
	if err != nil {
		log.Fatal(err)
	}

	for _, tenant := range []string{"initech", "initech", "acme"} {
		req := engine.NewRequest(rules.ViaAPI)
		if err := req.Set("tenant", tenant); err != nil {
			log.Fatal(err)
		}
		res, err := engine.Take(context.Background(), req)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tenant, res.Outcome, res.Remaining)
		req.Release()
	}
	// Output:
	// initech allowed 0
	// initech limited 0
	// acme allowed 99
}

func ExampleEngine_Grant() {
	ctx := context.Background()
	store, err := mete.NewMemory(mete.WithClock(func() time.Time { return time.Date(2027, 1, 15, 0, 0, 0, 0, time.UTC) }))
	if err != nil {
		log.Fatal(err)
	}
	engine, err := rules.New(rules.Set{
		Attributes: []rules.Attribute{{Name: "tenant"}},
		Rules: []rules.Rule{
			{Name: "monthly", Key: []string{"tenant"}, Limit: mete.CalendarWindow(1000, mete.Month), Record: true},
		},
	}, store)
	if err != nil {
		log.Fatal(err)
	}

	req := engine.NewRequest(rules.ViaAPI)
	defer req.Release()
	if err := req.Set("tenant", "acme"); err != nil {
		log.Fatal(err)
	}
	req.Cost = 900
	if _, err := engine.Take(ctx, req); err != nil {
		log.Fatal(err)
	}

	if _, err := engine.Grant(ctx, "monthly", map[string]string{"tenant": "acme"}, 500, "order-17"); err != nil {
		log.Fatal(err)
	}
	standings, err := engine.Standings(ctx, req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("used", standings[0].Used, "remaining", standings[0].Remaining)

	query := rules.RecordQuery{Rule: "monthly", Period: "2027-01"}
	for {
		page, next, err := engine.Records(ctx, query)
		if err != nil {
			log.Fatal(err)
		}
		for _, record := range page {
			fmt.Println(record.Key[0].Value, record.Start.Format(time.DateOnly), record.Used, record.Granted)
		}
		if next == "" {
			break
		}
		query.Cursor = next
	}
	// Output:
	// used 900 remaining 600
	// acme 2027-01-01 900 500
}
