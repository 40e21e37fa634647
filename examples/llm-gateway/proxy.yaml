# Budgets for a language model, under mete proxy alone. See docs/llm-budgets.md.

llm:
  prices:                    # US dollars for a million tokens; the first match wins
    - {model: "small-*", input: 0.25, cached_input: 0.025, output: 2}
    - {model: "large-*", input: 3, cached_input: 0.3, cache_write: 3.75, output: 15}

lookups:
  accounts: {by: api_key, file: accounts.csv}

attributes:
  api_key: {header: [Authorization, X-Api-Key, X-Goog-Api-Key]}
  tenant: {lookup: accounts}
  budget: {lookup: accounts}

rules:
  - name: tokens
    key: [tenant]
    require: true            # an unknown key gets 401
    limit: 200000/min
    cost: llm.tokens
  - name: spend
    key: [tenant]
    algorithm: fixed-window
    limit: $500/month        # unless the account has a budget
    from: {limit: budget}
    cost: llm.dollars
    record: true
    notify: [80%, 100%]
    on_failure: refuse       # spend nothing while Redis is down
  - name: large-in-flight
    match: {llm.model: "large-*"}
    key: [tenant]
    algorithm: concurrency
    limit: 4
