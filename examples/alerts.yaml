# Prometheus alert rules for mete. List this file under rule_files, and see
# docs/reference/metrics.md. The thresholds are starting points.
groups:
  - name: mete
    rules:
      - alert: MeteRedisDown
        expr: mete_redis_breaker_open == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis"
          description: Each rule's on_failure is deciding. The node's log has the cause.

      - alert: MeteRequestsUnavailable
        expr: |
          sum without (via, outcome) (rate(mete_requests_total{outcome="unavailable"}[5m]))
            / sum without (via, outcome) (rate(mete_requests_total[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} turns away {{ $value | humanizePercentage }} of requests undecided"
          description: Redis is failing under a rule that then refuses, or --max-memory is used up.

      - alert: MeteRuleNotCounting
        expr: rate(mete_rule_undecided_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} is not counting requests on {{ $labels.instance }}"
          description: The store is failing or full, so on_failure admits or refuses them uncounted.

      - alert: MeteRuleNotExact
        expr: rate(mete_rule_local_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} is not counting exactly on {{ $labels.instance }}"
          description: Redis is failing, or the rule's part of --max-memory is full and new keys share budgets.

      - alert: MeteUsageLost
        expr: increase(mete_usage_lost_total{cause!~"not_refunded|no_record"}[10m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost about {{ $value | humanize }} units of usage ({{ $labels.cause }})"
          description: Budgets may show less than was used. The node's log has the error.

      - alert: MeteNoRoomForRecords
        expr: increase(mete_usage_lost_total{cause="no_record"}[10m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no room to record some keys' usage"
          description: Limits still hold, but exports will lack those keys. Raise --max-memory, or Redis's maxmemory.

      - alert: MeteRedisSlow
        expr: histogram_quantile(0.99, rate(mete_redis_batch_duration_seconds_bucket[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Redis takes {{ $value | humanizeDuration }} to answer {{ $labels.instance }}, at the 99th percentile"
          description: Requests wait as long. At --store-timeout, on_failure decides instead.

      - alert: MeteLeasesFailing
        expr: rate(mete_redis_lease_failures_total[5m]) / rate(mete_redis_lease_requests_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the lease requests of {{ $labels.instance }} fail"
          description: Leased rules are falling back on on_failure.

      - alert: MeteMemoryNearlyFull
        expr: |
          mete_memory_bytes / mete_memory_max_bytes > 0.8
            or mete_redis_local_memory_bytes / mete_memory_max_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used {{ $value | humanizePercentage }} of --max-memory"
          description: Past it, on_failure decides new keys. Raise it, or look for a flood of new keys.

      - alert: MeteStateNotSaved
        expr: mete_state_save_failed == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot save its state file"
          description: A restart would lose all usage since the last save. The node's log and dashboard have the error.

      - alert: MeteEventsLost
        expr: increase(mete_webhook_events_total{outcome!="delivered"}[10m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not deliver events to its webhook"
          description: Customers may not have heard of their usage. The node's log has each event.

      - alert: MeteIdentityFailing
        expr: mete_identity_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read or reach {{ $labels.source }} ({{ $labels.kind }})"
          description: Callers are identified by old data, or are turned away. The node's log has the error.

      - alert: MeteReloadFailed
        expr: mete_rules_reload_failed == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not load its new rules"
          description: The old rules are in force. The node's log and dashboard have the error.

      - alert: MeteRulesDiffer
        expr: count by (job) (count by (job, version) (mete_rules_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The nodes of {{ $labels.job }} have {{ $value }} versions of the rules"
          description: mete_rules_info shows which node has which.

      - alert: MeteRuleRefusingMost
        expr: |
          sum by (job, rule) (rate(mete_rule_decisions_total{outcome=~"limited|never"}[5m]))
            / sum by (job, rule) (rate(mete_rule_decisions_total[5m])) > 0.5
          and sum by (job, rule) (rate(mete_rule_decisions_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} refuses {{ $value | humanizePercentage }} of its requests"
          description: mete top shows whether that is one client or everyone.

      - alert: MeteRuleAlwaysSkipped
        expr: |
          sum by (job, rule) (rate(mete_rule_skipped_total[15m])) > 0
            unless sum by (job, rule) (rate(mete_rule_decisions_total[15m])) > 0
            unless sum by (job, rule) (rate(mete_rule_shadow_refusals_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} limits nothing"
          description: Every request that it matches lacks an attribute of its key.
