# For promtool test rules. In each case, a is ill and b is well.
rule_files: [../../../examples/alerts.yaml]
tests:
  - name: an outage, and a blip
    interval: 1m
    input_series:
      - {series: 'mete_redis_breaker_open{instance="a"}', values: 0 1x5 0x5}
      - {series: 'mete_redis_breaker_open{instance="b"}', values: 0 0 1 0x9}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="MeteRedisDown", instance="a"}', value: 1}
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []

  - name: lost usage, and a lost refund
    interval: 1m
    input_series:
      - {series: 'mete_usage_lost_total{instance="a", cause="unconfirmed"}', values: 0 0 900x20}
      - {series: 'mete_usage_lost_total{instance="b", cause="not_refunded"}', values: 0 0 1x20}
      - {series: 'mete_usage_lost_total{instance="c", cause="no_record"}', values: 0 0 1x20}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MeteUsageLost", instance="a", cause="unconfirmed"}', value: 1}
          - {labels: '{alertname="MeteNoRoomForRecords", instance="c", cause="no_record"}', value: 1}

  - name: undecided requests
    interval: 1m
    input_series:
      - {series: 'mete_requests_total{instance="a", via="api", outcome="allowed"}', values: 0+900x20}
      - {series: 'mete_requests_total{instance="a", via="envoy", outcome="unavailable"}', values: 0+100x20}
      - {series: 'mete_requests_total{instance="b", via="api", outcome="limited"}', values: 0+900x20}
      - {series: 'mete_requests_total{instance="b", via="api", outcome="unavailable"}', values: 0+1x20}
      - {series: 'mete_rule_undecided_total{rule="a"}', values: 0+100x20}
      - {series: 'mete_rule_undecided_total{rule="b"}', values: 0 7x20}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="MeteRequestsUnavailable", instance="a"}', value: 1}
          - {labels: '{alertname="MeteRuleNotCounting", rule="a"}', value: 1}

  - name: slow batches and failing leases
    interval: 1m
    input_series:
      - {series: 'mete_redis_batch_duration_seconds_bucket{instance="a", le="0.05"}', values: 0+90x20}
      - {series: 'mete_redis_batch_duration_seconds_bucket{instance="a", le="0.1"}', values: 0+100x20}
      - {series: 'mete_redis_batch_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x20}
      - {series: 'mete_redis_batch_duration_seconds_bucket{instance="b", le="0.05"}', values: 0+100x20}
      - {series: 'mete_redis_batch_duration_seconds_bucket{instance="b", le="0.1"}', values: 0+100x20}
      - {series: 'mete_redis_batch_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+100x20}
      - {series: 'mete_redis_lease_requests_total{instance="a"}', values: 0+100x20}
      - {series: 'mete_redis_lease_failures_total{instance="a"}', values: 0+10x20}
      - {series: 'mete_redis_lease_requests_total{instance="b"}', values: 0+100x20}
      - {series: 'mete_redis_lease_failures_total{instance="b"}', values: 0+1x20}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MeteRedisSlow", instance="a"}', value: 1}
          - {labels: '{alertname="MeteLeasesFailing", instance="a"}', value: 1}

  - name: memory, in the store or in an outage
    interval: 1m
    input_series:
      - {series: 'mete_memory_bytes{instance="a1"}', values: 90x10}
      - {series: 'mete_memory_max_bytes{instance="a1"}', values: 100x10}
      - {series: 'mete_memory_bytes{instance="a2"}', values: 0x10}
      - {series: 'mete_redis_local_memory_bytes{instance="a2"}', values: 90x10}
      - {series: 'mete_memory_max_bytes{instance="a2"}', values: 100x10}
      - {series: 'mete_memory_bytes{instance="b"}', values: 50x10}
      - {series: 'mete_memory_max_bytes{instance="b"}', values: 100x10}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="MeteMemoryNearlyFull", instance="a1"}', value: 1}
          - {labels: '{alertname="MeteMemoryNearlyFull", instance="a2"}', value: 1}

  - name: saves that go on failing
    interval: 1m
    input_series:
      - {series: 'mete_state_save_failed{instance="a"}', values: 1x20}
      - {series: 'mete_state_save_failed{instance="b"}', values: 1 0x20}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="MeteStateNotSaved", instance="a"}', value: 1}

  - name: events that were given up
    interval: 1m
    input_series:
      - {series: 'mete_webhook_events_total{instance="a", outcome="given_up"}', values: 0 1x20}
      - {series: 'mete_webhook_events_total{instance="b", outcome="delivered"}', values: 0+1x20}
    promql_expr_test:
      - expr: count without (alertstate, severity, outcome) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="MeteEventsLost", instance="a"}', value: 1}

  - name: a node left on old rules
    interval: 1m
    input_series:
      - {series: 'mete_rules_reload_failed{instance="a"}', values: 1x20}
      - {series: 'mete_rules_reload_failed{instance="b"}', values: 1 0x20}
      - {series: 'mete_rules_info{job="a", instance="1", version="6"}', values: 1x20}
      - {series: 'mete_rules_info{job="a", instance="2", version="7"}', values: 1x20}
      - {series: 'mete_rules_info{job="b", instance="1", version="7"}', values: 1x20}
      - {series: 'mete_rules_info{job="b", instance="2", version="7"}', values: 1x20}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="MeteReloadFailed", instance="a"}', value: 1}
          - {labels: '{alertname="MeteRulesDiffer", job="a"}', value: 1}

  - name: the rule that refuses is named, not the one that it overrules
    interval: 1m
    input_series:
      - {series: 'mete_rule_decisions_total{rule="a", outcome="limited"}', values: 0+900x20}
      - {series: 'mete_rule_decisions_total{rule="a", outcome="allowed"}', values: 0+100x20}
      - {series: 'mete_rule_decisions_total{rule="b", outcome="overruled"}', values: 0+900x20}
      - {series: 'mete_rule_decisions_total{rule="b", outcome="allowed"}', values: 0+100x20}
      - {series: 'mete_rule_decisions_total{rule="b-quiet", outcome="limited"}', values: 0+1x20}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="MeteRuleRefusingMost", rule="a"}', value: 1}

  - name: a rule whose key never comes
    interval: 1m
    input_series:
      - {series: 'mete_rule_skipped_total{rule="a"}', values: 0+10x30}
      - {series: 'mete_rule_skipped_total{rule="b"}', values: 0+10x30}
      - {series: 'mete_rule_skipped_total{rule="b-shadow"}', values: 0+10x30}
      - {series: 'mete_rule_decisions_total{rule="a", outcome="allowed"}', values: 0x30}
      - {series: 'mete_rule_decisions_total{rule="b", outcome="allowed"}', values: 0+10x30}
      - {series: 'mete_rule_shadow_refusals_total{rule="b-shadow"}', values: 0+10x30}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MeteRuleAlwaysSkipped", rule="a"}', value: 1}

  - name: a lookup that fails, and one that failed once
    interval: 1m
    input_series:
      - {series: 'mete_identity_failing{instance="a", source="accounts", kind="url"}', values: 0 1x10}
      - {series: 'mete_identity_failing{instance="b", source="accounts", kind="url"}', values: 0 1 0x9}
    promql_expr_test:
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="MeteIdentityFailing", instance="a", source="accounts", kind="url"}', value: 1}
