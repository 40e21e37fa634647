package node

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/node/webhook"
	"github.com/mete/mete/internal/observe/series"
)

// openWebhook returns what sends the events that are still queued.
func (n *node) openWebhook() (flush func(), err error) {
	if n.config.Webhook == "" {
		return func() {}, nil
	}
	n.webhook, err = webhook.New(n.config.Webhook.Reveal(), n.config.WebhookSecret.Reveal(), n.log)
	if err != nil {
		return nil, cli.Usagef("%v", err)
	}
	return n.webhook.Close, nil
}

func (n *node) postEvents() {
	if n.webhook != nil {
		n.engine.OnThreshold(n.webhook.Send)
	}
}

var (
	webhookEvents = series.New("mete_webhook_events_total",
		"Events that were delivered, dropped for want of room, or given up.", "outcome")
	webhookFailures = series.New("mete_webhook_failures_total", "Attempts to deliver an event that failed.")
	webhookPending  = series.New("mete_webhook_pending", "Events that wait to be delivered.")
)

func (n *node) collectWebhook(ch chan<- prometheus.Metric) {
	stats := n.webhook.Stats()
	ch <- webhookEvents.Counter(stats.Delivered, "delivered")
	ch <- webhookEvents.Counter(stats.Dropped, "dropped")
	ch <- webhookEvents.Counter(stats.GivenUp, "given_up")
	ch <- webhookFailures.Counter(stats.Failures)
	ch <- webhookPending.Gauge(float64(stats.Pending))
}
