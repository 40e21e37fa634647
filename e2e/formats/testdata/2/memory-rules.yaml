attributes:
  tenant: {from: caller}
rules:
  - {name: daily, key: [tenant], limit: 100/day, timezone: Europe/Paris, record: true}
