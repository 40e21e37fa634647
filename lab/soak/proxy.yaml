# The proxy counts in its own small memory, which the flood fills.
attributes: {key: {header: X-Key}}
rules:
  - {name: bucket, match: {path: /proxy-bucket}, limit: 20/s}
  - {name: slots, match: {path: /proxy-slots}, algorithm: concurrency, limit: 4}
  - {name: flooded, match: {path: [/flood, /known]}, key: [key], limit: 100/24h}
  - {name: neighbour, match: {path: /neighbour}, key: [key], limit: 1/5s}
