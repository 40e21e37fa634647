openapi: 3.0.3
info:
  title: mete
  version: "1"
  description: |
    The JSON API of `mete serve`. A body is one JSON object in UTF-8, of at most 256 KiB.
    Another path gets 404 and another method 405, each as a Problem.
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

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The value of `--token`. Not needed if the service has none.

  headers:
    RateLimit:
      description: What is left of each limit that was counted, as in draft-ietf-httpapi-ratelimit-headers-10.
      schema: {type: string, example: '"api";r=0;t=30'}
    RateLimit-Policy:
      description: The quota of each limit that was counted.
      schema: {type: string, example: '"api";q=2;w=60'}

  responses:
    BadInput:
      description: The body is invalid, or a take lacks a part of the key of a rule with `require`. Nothing changed.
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

    Attributes:
      description: Those that the rule file declares, and `ip`, `method`, `host`, `path` and `domain`.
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
