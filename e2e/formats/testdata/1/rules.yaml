attributes:
  tenant: {from: caller}
  tokens: {from: caller}
  api_key: {header: X-API-Key}

rules:
  - {name: bucket, match: {path: /bucket}, key: [ip], limit: 7/day, algorithm: token-bucket}
  - {name: warm, match: {path: /warm}, key: [tenant], limit: 7/24h, warmup: 10h}
  - {name: leaky, match: {path: /leaky}, key: [tenant, ip], algorithm: leaky-bucket, limit: 7/24h, queue: 6}
  - {name: window, match: {path: /window}, key: [api_key], algorithm: fixed-window, limit: 7/h}
  - {name: month, match: {path: /month}, key: [tenant], limit: 7/month, timezone: Europe/Paris, reset_day: 10}
  - {name: log, match: {path: /log}, key: [method, host, path], algorithm: sliding-log, limit: 7/h}
  - {name: sub-windows, match: {path: /sub-windows}, algorithm: sliding-window, limit: 7/h, buckets: 60}
  - {name: counter, match: {path: /counter}, key: [ip], algorithm: sliding-counter, limit: 7/h}
  - {name: slots, match: {path: /slots}, key: [tenant], algorithm: concurrency, limit: 7}
  - {name: tokens, match: {path: /tokens}, key: [tenant], limit: 1000/day, cost: tokens}
  - {name: ban, match: {path: /ban}, key: [ip], limit: 1/s, ban: 2h}
  - {name: login, match: {path: /login}, key: [ip], algorithm: sliding-log, limit: 3/h, count_status: [401], ban: 2h}
