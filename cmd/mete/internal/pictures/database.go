package main

import (
	"fmt"

	"github.com/mete/mete/cmd/mete/internal/fairsim"
	"github.com/mete/mete/cmd/mete/internal/logs/chart"
)

// database stacks the slots that each flow holds, under a plain limit and a protected one.
func database() picture {
	const (
		left     = 48
		checkout = 0 // among the flows
	)
	protected := fairsim.Database()
	tones := []string{"allowed", "refused", ""} // of the flows
	shown := span{0, protected.Length}

	var c chart.Canvas
	c.Text("", chart.Point{Y: 54}, 20-left, "Slots in use in each second, of 100")
	panel := func(top float64, name string, traffic fairsim.Case) (checkouts float64) {
		run := must(traffic.Simulate(1))
		axis := chart.Axis{Max: 100, Step: 50, Top: top, Bottom: top + 130}
		c.Text("plain bold", chart.Point{Y: top - 12}, 0, name)
		c.Grid(axis)
		for _, t := range every(second, shown.from, shown.to) {
			below := 0.0
			for flow, slots := range run.Slots(fairsim.Span{From: t, To: t + second}) {
				if slots > 0 {
					c.Box(tones[flow], shown.at(t+second/10, axis.Y(below+slots)), shown.at(t+second*9/10, axis.Y(below)), "")
				}
				below += slots
			}
		}
		whole := fairsim.Span{To: run.Length}
		c.Text("end", chart.Point{X: 1, Y: top + 16}, 160, "Requests admitted")
		for flow, f := range run.Flows {
			at := chart.Point{X: 1, Y: axis.Bottom - 4 - 40*float64(flow)}
			c.Text(tones[flow]+" bold", at, 20, f.Tenant)
			c.Text(tones[flow]+" bold end", at, 160, fmt.Sprintf("%.0f%%", run.Admitted(flow, whole)))
		}
		return run.Admitted(checkout, whole)
	}
	before := panel(100, "A plain limit", protected.Plain())
	after := panel(282, "With fair shares, and 40% headroom for batch", protected)
	shown.label(&c, 5*second, 432)
	return picture{
		title: "Checkout gets through, beside a batch job and a noisy tenant",
		alt: fmt.Sprintf("Checkout shares 100 database slots with a batch job and a noisy tenant. "+
			"A plain limit admits %.0f%% of its requests. With fair shares and headroom, %.0f%% are admitted.",
			before, after),
		left: left, right: 180, height: 450, canvas: &c,
	}
}
