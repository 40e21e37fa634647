# yaml-language-server: $schema=../docs/rules.schema.json
# Every rule that matches a request applies to it. See docs/reference/rules.md, and run
# `mete check examples/rules.yaml` to read what each one admits.

attributes:
  tenant: {from: caller}
  plan: {from: caller}

rules:
  # Five requests at once for each address, then one every 12 seconds.
  - name: per-client
    key: [ip]
    limit: 5/min
    overrides:
      - {match: {ip: 10.0.0.0/8}, limit: unlimited}
      - {match: {path: /search}, cost: 2}

  # A budget for each tenant, sized by its plan.
  - name: api
    match: {path: /v1/*}
    key: [tenant]
    limit: 10/s
    overrides:
      - {match: {plan: pro}, limit: 100/s, burst: 200}

  # Never more than three attempts in any 15 minutes.
  - name: login
    match: {method: POST, path: /login}
    key: [ip]
    algorithm: sliding-log
    limit: 3/15m
