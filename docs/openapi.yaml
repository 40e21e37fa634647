openapi: 3.0.3
info:
  title: mete
  version: "1"
  description: |
    The JSON API of `mete serve`. A body is one JSON object in UTF-8, of at most 256 KiB.
    Another path gets 404 and another method 405, each as a Problem.
    The operations tagged `admin` are on the admin port, and take its token.
servers:
  - url: http://127.0.0.1:8420
security:
  - token: []
  - {}

paths:
  /v1/take:
    post:
      operationId: take
      summary: Decide a request, and charge it to every rule that applies, or to none
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Take"}
      responses:
        "200":
          description: The outcome is `allowed`. Go ahead after `delay_ms`.
          headers:
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Answer"}
        "429":
          description: The outcome is `limited` or `never`.
          headers:
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
            Retry-After:
              description: Whole seconds to wait. Absent with `never`.
              schema: {type: integer, format: int64, minimum: 1}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Answer"}
        "503":
          description: The outcome is `unavailable`, because Redis failed, the memory budget is full, or a lookup or the keys for tokens could not be reached.
          headers:
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Answer"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/WebPage"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}

  /v1/settle:
    post:
      operationId: settle
      summary: Correct a ticket's costs, and free its slots
      description: Costs can be corrected for an hour after the hold ends. One that was not held, or is under a name that no held rule reads, gets 400 and changes nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Settlement"}
      responses:
        "200":
          description: The outcome is `settled`. A repeat changes nothing; one that names another cost gets 404.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Receipt"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/WebPage"}
        "404": {$ref: "#/components/responses/NoTicket"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/NotRecorded"}

  /v1/renew:
    post:
      operationId: renew
      summary: Extend a ticket's hold, and raise its estimates
      description: Costs are checked as for a settlement. A ticket whose slots have lapsed gets 404, and can still be settled.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Renewal"}
      responses:
        "200":
          description: The outcome is `renewed`. The ticket stays the same.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Receipt"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/WebPage"}
        "404": {$ref: "#/components/responses/NoTicket"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/NotRecorded"}

  /v1/usage:
    post:
      operationId: usage
      summary: Tell how much a caller has used under each rule that applies
      description: It charges nothing, and needs no cost attribute.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Caller"}
      responses:
        "200":
          description: The figures, even for a caller who is being refused. In an outage the answer is `degraded`.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Usage"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/WebPage"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
    get:
      operationId: exportUsage
      tags: [admin]
      servers:
        - url: http://127.0.0.1:8421
      security:
        - adminToken: []
        - {}
      summary: Read a page of what a rule's keys have used
      parameters:
        - {name: rule, in: query, required: true, schema: {type: string}}
        - name: period
          in: query
          description: The periods that start in this month or on this day. The default is the current ones.
          schema: {type: string, example: "2027-01"}
        - name: key
          in: query
          description: One key, as NAME=VALUE for each attribute. The default is every key of a rule with `record`.
          schema: {type: array, items: {type: string, example: tenant=acme}}
        - name: "n"
          in: query
          description: About how many rows a page has.
          schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}
        - name: cursor
          in: query
          description: The last page's `next`.
          schema: {type: string}
      responses:
        "200":
          description: A page, which may be empty. Go on until one has no `next`.
          headers:
            Cache-Control: {$ref: "#/components/headers/Cache-Control"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Page"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/WebPage"}
        "404": {$ref: "#/components/responses/NoRule"}
        "503": {$ref: "#/components/responses/NotRecorded"}

  /v1/grant:
    post:
      operationId: grant
      tags: [admin]
      servers:
        - url: http://127.0.0.1:8421
      security:
        - adminToken: []
        - {}
      summary: Add units to one key's current fixed window
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Grant"}
      responses:
        "200":
          description: The units are added.
          headers:
            Cache-Control: {$ref: "#/components/headers/Cache-Control"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Granted"}
        "400": {$ref: "#/components/responses/BadInput"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/WebPage"}
        "404": {$ref: "#/components/responses/NoRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503":
          description: The store is down or full, and may have made the grant. Send it again with the same `id`.
          content:
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The value of `--token`. Not needed if the service has none.
    adminToken:
      type: http
      scheme: bearer
      description: The value of `--admin-token`. Not needed if the service has none.

  headers:
    Cache-Control:
      schema: {type: string, example: no-store}
    RateLimit:
      description: What is left of each limit that was counted, as in draft-ietf-httpapi-ratelimit-headers-10.
      schema: {type: string, example: '"api";r=0;t=30'}
    RateLimit-Policy:
      description: The quota of each limit that was counted.
      schema: {type: string, example: '"api";q=2;w=60'}

  responses:
    BadInput:
      description: The input is invalid, or a caller lacks a part of the key of a rule with `require`. Nothing changed.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    NoToken:
      description: The service has a token, and the call lacks it.
      headers:
        WWW-Authenticate:
          required: true
          schema: {type: string}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    WebPage:
      description: The service has no token, and the call came from a web page, or its Host is neither localhost nor an IP address.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    NoRule:
      description: No rule has that name.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    NoTicket:
      description: The ticket is unknown, altered or expired, or a settled one was renewed; or a new cost did not reach the rule that `detail` names, as when the ticket is already settled at another cost.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    TooSlow:
      description: The body did not arrive within 5 s.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    TooLarge:
      description: The body is over 256 KiB.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    NotRecorded:
      description: The store could not be reached. It is safe to send the call again.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}

  schemas:
    Take:
      type: object
      required: [attributes]
      additionalProperties: false
      properties:
        attributes: {$ref: "#/components/schemas/Attributes"}
        cost: {$ref: "#/components/schemas/Cost"}
        peek:
          description: Gives the verdict that a take would get, and charges nothing.
          type: boolean
          example: false
        hold_ms: {$ref: "#/components/schemas/Hold"}

    Settlement:
      type: object
      required: [ticket]
      additionalProperties: false
      properties:
        ticket: {$ref: "#/components/schemas/Ticket"}
        attributes: {$ref: "#/components/schemas/Attributes"}
        cost: {$ref: "#/components/schemas/Cost"}
        status:
          description: The response's HTTP status, for `count_status` and `adaptive` rules.
          type: integer
          minimum: 100
          maximum: 599
          example: 200

    Renewal:
      type: object
      required: [ticket]
      additionalProperties: false
      properties:
        ticket: {$ref: "#/components/schemas/Ticket"}
        attributes: {$ref: "#/components/schemas/Attributes"}
        cost: {$ref: "#/components/schemas/Cost"}
        hold_ms: {$ref: "#/components/schemas/Hold"}

    Caller:
      type: object
      required: [attributes]
      additionalProperties: false
      properties:
        attributes: {$ref: "#/components/schemas/Attributes"}

    Grant:
      type: object
      required: [rule, units]
      additionalProperties: false
      properties:
        rule: {type: string, example: monthly}
        attributes: {$ref: "#/components/schemas/Attributes"}
        units: {type: integer, format: int64, minimum: 1, maximum: 999999999999999, example: 10000}
        dollars:
          description: Whether the units are meant as millionths of a dollar. If it is given and the rule counts otherwise, the answer is 400.
          type: boolean
          example: false
        id:
          description: A repeat with the same id changes nothing while the window lasts. At most 128 bytes. The default is a random one.
          type: string
          example: order-1042

    Attributes:
      description: Those that the rule file declares, and `ip`, `method`, `host`, `path` and `domain`. If a rule names an `llm.` attribute, also all five of those, with `llm.dollars` in millionths.
      type: object
      additionalProperties:
        oneOf:
          - type: string
          - {type: integer, format: int64}
      example: {tenant: acme, tokens: 900}

    Cost:
      description: The cost for rules that have none of their own. Without it, a take costs 1 and a ticket keeps its estimate.
      type: integer
      format: int64
      minimum: 0
      maximum: 999999999999999
      example: 1

    Hold:
      description: How long the costs are held as estimates, from now. A take that has it gets a ticket.
      type: integer
      format: int64
      minimum: 1
      maximum: 34560000000
      example: 600000

    Ticket:
      description: Given by an admitted take that holds something. Whoever has it can settle it.
      type: string

    Outcome:
      type: string
      enum: [allowed, limited, never, unavailable]

    RetryAfter:
      description: When the same take would first be admitted. Absent with `never` and `unavailable`.
      type: integer
      format: int64
      minimum: 0

    Degraded:
      description: The store could not count a rule, and its `on_failure` decided.
      type: boolean

    Answer:
      type: object
      required: [outcome, delay_ms, degraded, limits]
      properties:
        outcome: {$ref: "#/components/schemas/Outcome"}
        retry_after_ms: {$ref: "#/components/schemas/RetryAfter"}
        delay_ms:
          description: How long the caller must wait for its turn in a leaky bucket.
          type: integer
          format: int64
          minimum: 0
        degraded: {$ref: "#/components/schemas/Degraded"}
        unrecorded:
          description: Present if a postpaid cost was not recorded, or may not have been.
          type: boolean
        limits:
          description: The rules that applied, in file order.
          type: array
          items: {$ref: "#/components/schemas/Limit"}
        ticket: {$ref: "#/components/schemas/Ticket"}

    Limit:
      description: One rule's verdict. A limit that was not counted has only the required fields.
      type: object
      required: [rule, outcome, limit, shadow]
      properties:
        rule: {type: string}
        outcome: {$ref: "#/components/schemas/Outcome"}
        limit:
          description: Units per period.
          type: integer
          format: int64
          minimum: 0
        remaining:
          description: The largest cost that would be admitted now.
          type: integer
          format: int64
          minimum: 0
        retry_after_ms: {$ref: "#/components/schemas/RetryAfter"}
        reset_after_ms:
          description: When the whole capacity is free again.
          type: integer
          format: int64
          minimum: 0
        banned:
          description: The key is under this rule's ban.
          type: boolean
        shadow:
          description: The rule is a shadow, so its verdict had no part in the take's.
          type: boolean

    Usage:
      type: object
      required: [limits]
      properties:
        limits:
          description: The rules that apply, in file order.
          type: array
          items: {$ref: "#/components/schemas/Standing"}
        degraded:
          description: Present if the store or a source of identity failed, so that figures or rules are missing.
          type: boolean

    Standing:
      description: How a key stands under one rule. One that could not be read, or is unlimited and not recorded, has no figure but `limit`.
      type: object
      required: [rule]
      properties:
        rule: {type: string}
        limit:
          description: Units per period, without grants. Absent if the plan is unlimited.
          type: integer
          format: int64
          minimum: 0
        used:
          description: Units in use now. It can exceed `limit` and `granted` together.
          type: integer
          format: int64
          minimum: 0
        granted:
          description: Units that were added to this window.
          type: integer
          format: int64
          minimum: 0
        remaining:
          description: The largest cost that would be admitted now. Absent if the plan is unlimited.
          type: integer
          format: int64
          minimum: 0
        reset_after_ms:
          description: When the whole capacity is free again.
          type: integer
          format: int64
          minimum: 0
        shadow:
          description: Present if the rule is a shadow, and so refuses nothing.
          type: boolean

    Granted:
      description: How the key stands with the grant. The figures are those of a Standing.
      type: object
      required: [rule, id, repeated]
      properties:
        rule: {type: string}
        limit: {type: integer, format: int64, minimum: 0}
        used: {type: integer, format: int64, minimum: 0}
        granted: {type: integer, format: int64, minimum: 0}
        remaining: {type: integer, format: int64, minimum: 0}
        reset_after_ms: {type: integer, format: int64, minimum: 0}
        shadow: {type: boolean}
        id: {type: string}
        repeated:
          description: An earlier call with this id added the units, and this one changed nothing.
          type: boolean

    Page:
      type: object
      required: [rule, key, rows]
      properties:
        rule: {type: string}
        key:
          description: The names of the key's attributes, in order.
          type: array
          items: {type: string}
        rows:
          type: array
          items: {$ref: "#/components/schemas/Row"}
        dollars:
          description: Present if the rule counts dollars. The rows' figures are then millionths of one.
          type: boolean
        next:
          description: The cursor of the next page. Absent after the last.
          type: string

    Row:
      description: What one key used in one period. A limit without a fixed window has no period.
      type: object
      required: [attributes, used, granted]
      properties:
        attributes:
          type: object
          additionalProperties: {type: string}
        period_start: {type: string, format: date-time}
        period_end:
          description: Exclusive.
          type: string
          format: date-time
        used: {type: integer, format: int64, minimum: 0}
        granted: {type: integer, format: int64, minimum: 0}

    Receipt:
      type: object
      required: [outcome, degraded]
      properties:
        outcome: {type: string, enum: [settled, renewed]}
        degraded: {$ref: "#/components/schemas/Degraded"}

    Problem:
      description: An error, as in RFC 9457.
      type: object
      required: [title, status, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
