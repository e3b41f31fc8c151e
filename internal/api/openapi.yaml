# The hand-written part of the OpenAPI document: the special routes, and what all routes share.
# OpenAPI, in openapi.go, adds the queries of routes.go with their parameters and results.
openapi: 3.0.3
info:
  title: rollcall
  version: '1'
  description: |
    Exactly who is active: online now, today, this month.

    A query takes one window: `last`, or `from` and `to`, or `period`. Each edge is rounded outward to the
    finest tier that is kept there, and the reply states the edges that it covers. Unknown parameters and
    fields are refused. An optional field that is null is absent. A JSON body may have any Content-Type.
    Counts, lists, checks and changes also take `connected=true` in place of a window.

    Replies may gain fields, warning codes and error codes in later releases. Ignore a field that you do not
    know, show the message of an unknown warning, and treat an unknown error by its HTTP status.
    `x-extensible-enum` lists the codes of this release.
servers:
  - url: .
security:
  - {}
  - token: []
tags:
  - name: operations
    description: |
      These need the sidecar's --token where any token is set, and an embedding app has them only if it calls
      RegisterOperations. They outlast the server's time limits, and are safe to repeat. A change goes on to its
      end if the client hangs up.
paths:
  /v1/marks:
    post:
      operationId: mark
      summary: Mark users as active. A request with one bad item marks nothing, unless it is partial.
      parameters:
        - $ref: '#/components/parameters/sync'
        - $ref: '#/components/parameters/exact'
        - name: partial
          in: query
          description: >-
            Take the good IDs, with the usual status even if there are none, and list the others in refused. A bad event
            or time refuses that item's IDs. Invalid JSON, an unknown field and any 413, 429 or 503 still fail the request.
          schema: {type: boolean, default: false}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: '#/components/schemas/Marks'
                - type: array
                  items: {$ref: '#/components/schemas/Marks'}
      responses:
        '200':
          description: The marks are in Redis.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Accepted'}
        '202':
          description: The marks were taken.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Accepted'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/marks/{id}:
    post:
      operationId: markOne
      summary: Mark one user as active now.
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/event'
        - $ref: '#/components/parameters/sync'
        - $ref: '#/components/parameters/exact'
      responses:
        '200':
          description: The marks are in Redis.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Accepted'}
        '202':
          description: The marks were taken.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Accepted'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/flush:
    post:
      operationId: flush
      summary: Deliver all that is pending.
      responses:
        '200':
          description: All that was pending is in Redis.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Status'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/sessions/{name}:
    post:
      operationId: updateSession
      summary: Start or renew a session, have users join and leave it, and mark all its users.
      description: >-
        A session keeps users connected. It may be one browser's sign-in or a whole gateway, and any process can serve
        any of its calls. A request that is answered 400 changes nothing. After a 503 a part of it may have been applied.
      parameters:
        - $ref: '#/components/parameters/session'
        - $ref: '#/components/parameters/exact'
      requestBody:
        description: Without one, the session is only started or renewed.
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SessionUpdate'}
      responses:
        '200':
          description: The changes are in Redis.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Session'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
    delete:
      operationId: endSession
      summary: End a session. Its users leave at once, unless another session or process has them.
      parameters:
        - $ref: '#/components/parameters/session'
      responses:
        '204': {description: 'The session is gone, or was unknown.'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/active/changes:
    get:
      operationId: changes
      summary: Follow who joins and who leaves, as server-sent events.
      description: |
        The stream starts with `snapshot` events, which together replace the client's set. Applying each `change`
        in order then gives what /v1/active lists. `trouble` says that Redis cannot answer, until the next `change`,
        which may be empty. Ignore comments and unknown events.

        The stream ends at shutdown, or when the client falls too far behind. A new connection starts with a new
        snapshot. Past the limit of streams, views or memory for snapshots, the request is refused with 429.
      parameters:
        - $ref: '#/components/parameters/selector'
        - name: last
          in: query
          description: The window's length, at most as long as minutes are kept. The default is 5m.
          schema: {$ref: '#/components/schemas/Duration'}
        - name: connected
          in: query
          description: In place of last, the users who have a connection or a session now.
          schema: {type: boolean, default: false}
        - name: by
          in: query
          description: Keeps the events of a pattern apart. Each snapshot and change then has an event, and concerns that alone.
          schema: {type: string, enum: [event]}
        - name: id
          in: query
          description: Only these users, as in id=ann&id=bob. Counts then concern only them.
          style: form
          explode: true
          schema: {type: array, minItems: 1, maxItems: 1000, items: {type: string, minLength: 1, maxLength: 256}}
        - $ref: '#/components/parameters/only'
        - $ref: '#/components/parameters/except'
      responses:
        '200':
          description: Events whose data is one line of JSON. `x-events` gives the schema of each.
          content:
            text/event-stream:
              schema: {type: string}
              x-events:
                snapshot: {$ref: '#/components/schemas/Snapshot'}
                change: {$ref: '#/components/schemas/Change'}
                trouble: {$ref: '#/components/schemas/Failure'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/segment:
    post:
      operationId: segment
      summary: List the users who are in all of some terms, any of others, and none of the rest.
      description: event and widen are for the terms that lack such a field. The filters are for the whole segment.
      parameters:
        - $ref: '#/components/parameters/selector'
        - $ref: '#/components/parameters/widen'
        - $ref: '#/components/parameters/only'
        - $ref: '#/components/parameters/except'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Segment'}
      responses:
        '200':
          description: One page of users.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Listing'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/events:
    delete:
      operationId: dropEvent
      summary: Remove an event and its history. Later marks start it anew.
      tags: [operations]
      parameters:
        - name: event
          in: query
          required: true
          description: Neither a pattern nor active.
          schema: {$ref: '#/components/schemas/Event'}
      responses:
        '200':
          description: Events, for a request that accepts text/event-stream. `x-events` gives the schema of each.
          content:
            text/event-stream:
              schema: {type: string}
              x-events:
                progress: {$ref: '#/components/schemas/Progress'}
                end: {$ref: '#/components/schemas/Dropped'}
                trouble: {$ref: '#/components/schemas/Failure'}
        '204': {description: 'The event is gone, or was unknown.'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/export:
    get:
      operationId: export
      summary: List each event's users step by step, as server-sent events.
      description: |
        The stream has `rows` events, oldest step first and then by event, and closes with `end`. Without `end` the export
        is incomplete: `trouble` gives the cause, unless the connection broke. Ignore comments and unknown events.

        The window is widened to whole steps, and defaults to all that is kept at that step, less what expires within a
        minute. A week that lies in two months is cut in two. The stream outlasts the server's time limits.
      parameters:
        - name: event
          in: query
          description: A name, or a pattern whose events are each listed by their own name. The default is every event.
          schema: {type: string, default: '*'}
        - name: id
          in: query
          description: List this user alone.
          schema: {type: string, minLength: 1}
        - $ref: '#/components/parameters/last'
        - $ref: '#/components/parameters/from'
        - $ref: '#/components/parameters/to'
        - $ref: '#/components/parameters/widen'
        - $ref: '#/components/parameters/period'
        - name: step
          in: query
          schema: {type: string, enum: [minute, hour, day, week, month], default: day}
        - $ref: '#/components/parameters/only'
        - $ref: '#/components/parameters/except'
      responses:
        '200':
          description: Events whose data is one line of JSON. `x-events` gives the schema of each.
          content:
            text/event-stream:
              schema: {type: string}
              x-events:
                rows: {$ref: '#/components/schemas/ExportRows'}
                end: {$ref: '#/components/schemas/ExportEnd'}
                trouble: {$ref: '#/components/schemas/Failure'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/users/{id}:
    delete:
      operationId: forget
      summary: Erase a user from every event, every bucket and the dictionary.
      description: If the server's time limit passes or the client hangs up, the erase goes on in the background.
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        '200': {$ref: '#/components/responses/Erasing'}
        '204': {$ref: '#/components/responses/Erased'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/arrivals/{group}:
    post:
      operationId: takeArrivals
      summary: Acknowledge a group's arrivals, and take its next ones.
      description: |
        An arrival is a user's mark in a minute, when they have none in the gap before it. The first call creates the group
        and fixes its event, gap and lease, and arrivals count from then. Later calls may leave those out, and get
        bad_request for other values. Each arrival goes to one consumer, and comes again if it is not acknowledged within
        the lease. Needs the sidecar's --token where any token is set.
      parameters:
        - $ref: '#/components/parameters/group'
        - name: event
          in: query
          description: For a new group, the default is active.
          schema: {$ref: '#/components/schemas/Selector'}
        - name: gap
          in: query
          description: Whole minutes, up to 10 less than the minutes that are kept. For a new group, the default is 30m.
          schema: {$ref: '#/components/schemas/Duration'}
        - name: wait
          in: query
          description: How long to wait if there are none. The default is 0s, and over 5m counts as 5m. A shutdown ends the wait.
          schema: {$ref: '#/components/schemas/Duration'}
        - name: limit
          in: query
          description: With 0, the request only acknowledges, and needs ack.
          schema: {type: integer, minimum: 0, maximum: 10000, default: 1000}
        - name: lease
          in: query
          description: From 10ms to 24h. For a new group, the default is 60s.
          schema: {$ref: '#/components/schemas/Duration'}
      requestBody:
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Acknowledgements'}
      responses:
        '200':
          description: The tokens are acknowledged, and these arrivals are leased to the caller. There may be none.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Arrivals'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
    delete:
      operationId: deleteArrivalGroup
      summary: Remove a group and the arrivals that wait in it.
      description: A consumer that is still running creates it anew. Needs the sidecar's --token where any token is set.
      parameters:
        - $ref: '#/components/parameters/group'
      responses:
        '204': {description: 'The group is gone, or was unknown.'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/forget:
    post:
      operationId: forgetMany
      summary: Erase many users in one pass, everywhere or from one event.
      tags: [operations]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Erase'}
      responses:
        '200': {$ref: '#/components/responses/Erasing'}
        '204': {$ref: '#/components/responses/Erased'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/settings:
    patch:
      operationId: changeSettings
      summary: Change the retention in place.
      tags: [operations]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SettingsChange'}
      responses:
        '200':
          description: The settings after the change.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Settings'}
            text/event-stream:
              schema: {type: string}
              x-events:
                progress: {$ref: '#/components/schemas/Progress'}
                end: {$ref: '#/components/schemas/Settings'}
                trouble: {$ref: '#/components/schemas/Failure'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/reclaim:
    post:
      operationId: reclaim
      summary: Remove the names that are in no kept bucket.
      tags: [operations]
      responses:
        '200':
          description: How many names were removed.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Reclaimed'}
            text/event-stream:
              schema: {type: string}
              x-events:
                progress: {$ref: '#/components/schemas/Progress'}
                end: {$ref: '#/components/schemas/Reclaimed'}
                trouble: {$ref: '#/components/schemas/Failure'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/backup:
    get:
      operationId: backup
      summary: Copy every tier, event and ID, and the erase log.
      tags: [operations]
      responses:
        '200':
          description: A stream of checksummed frames. If it fails part way, the connection is broken and the end marker is missing.
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/restore:
    post:
      operationId: restore
      summary: Merge a backup into the namespace.
      description: >-
        Nothing is merged until the whole backup has arrived and is sound. It removes nobody, and brings back nobody who was
        erased here since the backup began. A namespace without marks takes on the backup's zone and retention, apart from
        what the server's flags set. Any other must have the backup's zone.
      tags: [operations]
      parameters:
        - name: partial
          in: query
          description: Leave out the days that the namespace's retention is too short for. Without it, such a backup is a bad_request.
          schema: {type: boolean, default: false}
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        '200':
          description: What became of the backup's marks.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Restored'}
            text/event-stream:
              schema: {type: string}
              x-events:
                progress: {$ref: '#/components/schemas/Progress'}
                end: {$ref: '#/components/schemas/Restored'}
                trouble: {$ref: '#/components/schemas/Failure'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /v1/status:
    get:
      operationId: status
      summary: The namespace's settings, this process's flusher, and what may be making figures low.
      parameters:
        - name: max_age
          in: query
          description: Allows usage and arrival_groups to be this old, which spares Redis most of the work. The rest is always current.
          schema: {$ref: '#/components/schemas/Duration'}
      responses:
        '200':
          description: The state now, and totals since the start.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ServerStatus'}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /healthz:
    get:
      operationId: health
      summary: Liveness.
      security: []
      responses:
        '200':
          description: The process is serving.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Status'}
  /readyz:
    get:
      operationId: readiness
      summary: Whether marks are being taken.
      security: []
      responses:
        '200':
          description: Marks are being taken, whether or not Redis is reachable.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Readiness'}
        '503':
          description: Marks are being refused.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Readiness'}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics.
      responses:
        '200':
          description: The text exposition format.
          content:
            text/plain:
              schema: {type: string}
        4XX: {$ref: '#/components/responses/Refused'}
        '503': {$ref: '#/components/responses/Refused'}
  /openapi.yaml:
    get:
      operationId: openAPI
      summary: This document.
      responses:
        '200':
          description: OpenAPI 3.0.
          content:
            application/yaml:
              schema: {type: object}
        4XX: {$ref: '#/components/responses/Refused'}
  /:
    get:
      operationId: dashboard
      summary: The dashboard.
      security: []
      responses:
        '200':
          description: A page that uses the routes above.
          content:
            text/html: {}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The sidecar's --token; for marks and sessions also its --mark-token; for queries, the status and the metrics also its --read-token.
  parameters:
    id:
      name: id
      in: path
      required: true
      description: A user ID, percent-encoded.
      schema: {type: string, minLength: 1, maxLength: 256}
    session:
      name: name
      in: path
      required: true
      description: >-
        The session's name, percent-encoded. It is 1 to 256 bytes of UTF-8 without control characters, and no placeholder
        such as undefined.
      schema: {type: string, minLength: 1, maxLength: 256}
    group:
      name: group
      in: path
      required: true
      description: The name of an arrival group, percent-encoded. It has the form of an event's.
      schema: {type: string, minLength: 1, maxLength: 64}
    exact:
      name: exact
      in: query
      description: >-
        Take placeholders as users. By default undefined, null, NULL, (null), None, NaN, <nil>, -, [object Object],
        anonymousUser, AnonymousUser and the zero UUID are skipped, counted as refused, and left out of accepted.
      schema: {type: boolean, default: false}
    sync:
      name: sync
      in: query
      description: Answer only once the marks are in Redis.
      schema: {type: boolean, default: false}
    event:
      name: event
      in: query
      description: The default is active.
      schema: {$ref: '#/components/schemas/Event'}
  responses:
    Erasing:
      description: Events, for a request that accepts text/event-stream. `x-events` gives the schema of each.
      content:
        text/event-stream:
          schema: {type: string}
          x-events:
            progress: {$ref: '#/components/schemas/Progress'}
            end: {$ref: '#/components/schemas/Erased'}
            trouble: {$ref: '#/components/schemas/Failure'}
    Erased:
      description: The users are erased.
      headers:
        Rollcall-Erased:
          description: How many of the IDs had marks or connections, now or at an earlier erase.
          required: true
          schema: {type: integer, minimum: 0}
    Refused:
      description: A refusal. Those with status 429 or 503 are safe to repeat.
      headers:
        Retry-After:
          description: Seconds to wait, with 429 and 503.
          schema: {type: integer}
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
  schemas:
    ID:
      description: >-
        An ID is 1 to 256 bytes of UTF-8 without control characters, or an integer of any size, read digit
        for digit. 42 and "42" are one user.
      oneOf:
        - {type: string, minLength: 1, maxLength: 256}
        - {type: integer}
    IDs:
      type: array
      maxItems: 100000
      items: {$ref: '#/components/schemas/ID'}
    Event:
      description: >-
        1 to 64 printable code points, compared exactly, without a brace, a comma, a * or a space at either end. The
        only printable space is U+0020.
      type: string
      minLength: 1
      maxLength: 64
      pattern: '^[^{},*\x00-\x20\x7F]([^{},*\x00-\x1F\x7F]*[^{},*\x00-\x20\x7F])?$'
      example: Signed Up
    Selector:
      description: An event's name, or a pattern, which is the start of a name and then one *. A bare * includes active.
      type: string
      minLength: 1
      maxLength: 65
      pattern: '^(\*|[^{},*\x00-\x20\x7F]([^{},*\x00-\x1F\x7F]*[^{},\x00-\x20\x7F])?)$'
      example: 'course:*'
    Duration: {type: string, description: "Go's spelling, plus d and w. m is minutes; there is no unit for months or years.", example: 2h}
    Edge: {type: string, description: 'An RFC 3339 time, or a date for its first instant in the zone.', example: '2026-03-08'}
    Period: {type: string, description: 'today, yesterday, all, or a day, ISO week, month or year.', example: 2026-W10}
    Time: {type: string, format: date-time, description: With the offset of the namespace's zone.}
    Number: {type: integer, format: int64, minimum: 0}
    Warnings:
      type: array
      items:
        type: object
        required: [code, message]
        properties:
          code:
            type: string
            x-extensible-enum: [unknown_event, outside_data, data_lost, expired, dropping, evicted, refused, replica,
              evicts_history, evicts_recent, policy_unknown, not_durable, bridge_unmatched]
            description: |
              - `unknown_event`: a named event was never marked or has been dropped, or a pattern matches none. Or all the marks of a
                filter's group have expired. Or the default event has no marks while named events have some, and the
                message names those.
              - `outside_data`: the steps of a query by step, such as a series, reach well outside the days that hold marks.
              - `data_lost`: the window reaches before a loss in Redis.
              - `expired`: the window reaches time that had expired before the retention was raised.
              - `dropping`: the event is being dropped, so only some of its users may be left.
              - `evicted`: the answer needs keys from before a time when Redis evicted some of their kind.
              - `refused`: marks of that time were refused at the limit of names, of events or of the buffer.
              - `replica`: the Redis server is a writable replica, whose data may lag.

              These are only in the status:
              - `evicts_history`: Redis may evict days and the record of erases.
              - `evicts_recent`: Redis may evict minutes and hours.
              - `policy_unknown`: Redis does not tell whether it evicts.
              - `not_durable`: Redis has neither an append-only file nor a replica.
              - `bridge_unmatched`: no key matches those of `--bridge`.
          message: {type: string}
    Error:
      type: object
      required: [code, message]
      properties:
        code:
          type: string
          x-extensible-enum: [bad_request, bad_id, bad_window, too_old, in_future, limit_exceeded, unauthorized, forbidden, not_found,
            method_not_allowed, too_large, busy, internal, redis_unavailable, buffer_full, shutting_down, settings_conflict]
        message: {type: string, description: Names the value and the cure.}
    Failure:
      type: object
      required: [error]
      properties:
        error: {$ref: '#/components/schemas/Error'}
    Marks:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids: {$ref: '#/components/schemas/IDs'}
        event: {type: string, nullable: true, description: The default is active.}
        at: {type: string, format: date-time, nullable: true, description: 'The default is now, and so is a time up to 5 minutes ahead.'}
        'on':
          type: string
          format: date
          nullable: true
          description: In place of at, a date that has begun somewhere on earth. The marks go into that day alone.
    SessionUpdate:
      description: No user may both join and leave one event. The body takes 100,000 IDs in all.
      type: object
      additionalProperties: false
      properties:
        ttl:
          type: string
          nullable: true
          default: 60s
          description: How long the session lasts without another call, as a duration from 5s to 24h.
        join: {type: array, nullable: true, items: {$ref: '#/components/schemas/SessionUsers'}}
        leave: {type: array, nullable: true, items: {$ref: '#/components/schemas/SessionUsers'}}
    SessionUsers:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids: {$ref: '#/components/schemas/IDs'}
        event: {type: string, nullable: true, description: The default is active.}
    Session:
      type: object
      required: [new, seq]
      properties:
        new: {type: boolean, description: 'The session did not exist, so it has only the users of this call, and any that a failed call has left in it.'}
        seq:
          type: integer
          format: int64
          minimum: 1
          description: How many of the session's calls Redis has. A gateway that finds it behind sends all its users again.
    Users:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids: {$ref: '#/components/schemas/IDs'}
    Erase:
      type: object
      additionalProperties: false
      required: [ids]
      properties:
        ids:
          type: array
          maxItems: 1000000
          items: {$ref: '#/components/schemas/ID'}
        event:
          description: Without it, the users are erased everywhere. Null is refused.
          allOf: [{$ref: '#/components/schemas/Event'}]
    Acknowledgements:
      type: object
      additionalProperties: false
      properties:
        ack:
          description: The tokens of arrivals that are done. They are safe to send again.
          type: array
          nullable: true
          maxItems: 10000
          items: {type: string}
    Arrivals:
      type: object
      required: [arrivals]
      properties:
        arrivals:
          type: array
          items:
            description: at is the start of the minute. An arrival that comes again has the same id and at.
            type: object
            required: [id, at, token]
            properties:
              id: {type: string}
              at: {$ref: '#/components/schemas/Time'}
              token: {type: string}
    SettingsChange:
      description: A duration that is left out stays as it is.
      type: object
      additionalProperties: false
      properties:
        keep_minutes: {type: string, nullable: true, example: 2h}
        keep_hours: {type: string, nullable: true, example: 8d}
        keep_days: {type: string, nullable: true, example: 800d}
        discard: {type: boolean, nullable: true, description: 'Allows a lower value, which deletes the history beyond it.'}
    Settings:
      type: object
      required: [zone, keep_minutes, keep_hours, keep_days, format]
      properties:
        zone: {type: string}
        keep_minutes: {$ref: '#/components/schemas/Duration'}
        keep_hours: {$ref: '#/components/schemas/Duration'}
        keep_days: {$ref: '#/components/schemas/Duration'}
        format: {type: integer}
    Progress:
      description: >-
        How far an operation has come, in steps of its own. A total of 0 is unknown. A request with
        `Accept: text/event-stream` gets this four times a second, and then end or trouble. If the stream stops
        without either, the outcome is unknown. An error before the first event has its ordinary status.
      type: object
      required: [done, total]
      properties:
        done: {$ref: '#/components/schemas/Number'}
        total: {$ref: '#/components/schemas/Number'}
    Erased:
      description: How many of the IDs had marks, now or at an earlier erase.
      type: object
      required: [erased]
      properties:
        erased: {$ref: '#/components/schemas/Number'}
    Dropped: {type: object}
    Reclaimed:
      type: object
      required: [removed]
      properties:
        removed: {$ref: '#/components/schemas/Number'}
    Restored:
      description: >-
        A mark here is one user in one minute, hour or day of one event. marks are in the namespace now. too_old were
        left out because their bucket is no longer kept, too_old_days of them in days. erased were left out because of
        an erase or a drop since the backup began. erases_unknown says that the namespace cannot know which erases and
        drops the backup's source has made since then, so those have to be made again.
      type: object
      required: [began, marks, too_old, too_old_days, erased, erases_unknown]
      properties:
        began: {type: string, format: date-time}
        marks: {$ref: '#/components/schemas/Number'}
        too_old: {$ref: '#/components/schemas/Number'}
        too_old_days: {$ref: '#/components/schemas/Number'}
        erased: {$ref: '#/components/schemas/Number'}
        erases_unknown: {type: boolean}
    Terms:
      type: array
      nullable: true
      maxItems: 64
      items:
        description: >-
          An event or pattern, and a window, as in a query string. A term without a window is a bad_window. With
          one of min_days, min_weeks and min_months, only the users who have marks in that many of those inside the window.
        type: object
        additionalProperties: false
        properties:
          event: {type: string, nullable: true}
          last: {type: string, nullable: true}
          from: {type: string, nullable: true}
          to: {type: string, nullable: true}
          period: {type: string, nullable: true}
          widen: {type: boolean, nullable: true}
          min_days: {type: integer, minimum: 1, nullable: true}
          min_weeks: {type: integer, minimum: 1, nullable: true}
          min_months: {type: integer, minimum: 1, nullable: true}
    Segment:
      description: Needs a cursor, or a term in all or any. At most 64 terms.
      type: object
      additionalProperties: false
      properties:
        all: {$ref: '#/components/schemas/Terms'}
        any: {$ref: '#/components/schemas/Terms'}
        none: {$ref: '#/components/schemas/Terms'}
        limit: {type: integer, minimum: 1, maximum: 100000, nullable: true}
        cursor: {type: string, nullable: true}
    Accepted:
      description: Repeats are included.
      type: object
      required: [accepted]
      properties:
        accepted: {$ref: '#/components/schemas/Number'}
        refused:
          description: With partial, always; the IDs that were not taken, in the order of the request.
          type: array
          items:
            type: object
            required: [item, index, code, message]
            properties:
              item: {type: integer, description: 'The position of the object in the body, from 0. It is 0 for a body that is one object.'}
              index: {type: integer, description: 'The position of the ID in the object''s ids, from 0.'}
              code: {type: string, x-extensible-enum: [bad_id, bad_request, too_old, in_future, limit_exceeded]}
              message: {type: string, description: 'Names the value and the cure for 100 IDs of each code, and only the kind of error for any others.'}
    Status:
      type: object
      required: [status]
      properties:
        status: {type: string}
    Snapshot:
      description: Up to 10,000 of the users who are in the window when a stream starts.
      type: object
      required: [ids, more]
      properties:
        ids: {type: array, items: {type: string}}
        more: {type: boolean, description: 'Another part of the snapshot follows, or with by=event of this event''s.'}
        event: {type: string, description: 'Only with by=event. It is the pattern if no event has users.'}
        reset: {type: boolean, description: 'With by=event, the first part of all. Drop the sets of all events.'}
        complete: {type: boolean, description: 'With by=event, the last part of all.'}
        warnings: {$ref: '#/components/schemas/Warnings'}
    Change:
      description: No user is in both lists. The count is of the users in the window after this change.
      type: object
      required: [joined, left, count, as_of]
      properties:
        joined: {type: array, items: {type: string}}
        left: {type: array, items: {type: string}}
        event: {type: string, description: 'Only with by=event. It is the pattern in an empty change that concerns no event.'}
        count: {$ref: '#/components/schemas/Number'}
        as_of: {$ref: '#/components/schemas/Time'}
        warnings: {$ref: '#/components/schemas/Warnings'}
    ExportRows:
      description: A large event's step goes on in further groups. from and to are those of the whole export.
      type: object
      required: [groups, from, to]
      properties:
        groups:
          type: array
          items:
            type: object
            required: [time, event, ids]
            properties:
              time: {$ref: '#/components/schemas/Time'}
              event: {type: string}
              ids: {type: array, items: {type: string}}
        from: {$ref: '#/components/schemas/Time'}
        to: {$ref: '#/components/schemas/Time'}
        warnings: {$ref: '#/components/schemas/Warnings'}
    ExportEnd:
      type: object
      required: [rows]
      properties:
        rows: {$ref: '#/components/schemas/Number'}
    Readiness:
      type: object
      required: [ready, redis_reachable]
      properties:
        ready: {type: boolean}
        redis_reachable: {type: boolean}
        error: {$ref: '#/components/schemas/Error'}
    ServerStatus:
      description: zone, utc_offset, keep and format are absent until Redis has answered once.
      type: object
      required: [version, store, now, redis_reachable, pending_marks, pending_bytes, oldest_pending_seconds, refusing, failed_flushes, repairs, spool_bytes, refused, refused_requests]
      properties:
        version: {type: string}
        store: {type: string, enum: [redis, folder, ephemeral], description: "Where the namespace is kept. With ephemeral, nothing is left after exit."}
        zone: {type: string}
        utc_offset: {type: string, description: "The zone's offset at present. A minus is west of Greenwich.", example: 'UTC-08:00'}
        keep:
          type: object
          required: [minutes, hours, days]
          properties:
            minutes: {$ref: '#/components/schemas/Duration'}
            hours: {$ref: '#/components/schemas/Duration'}
            days: {$ref: '#/components/schemas/Duration'}
        format: {type: integer, description: The storage format.}
        now: {$ref: '#/components/schemas/Time'}
        simulated: {type: boolean, description: Set by serve --demo.}
        redis_reachable: {type: boolean}
        trouble: {type: string, description: 'What keeps the flusher from its work now, or else why Redis cannot be read.'}
        redis_trouble: {type: string, description: 'Why Redis cannot be read or takes no marks, also if this process has none to deliver.'}
        shortfalls:
          description: >-
            All that may be making figures low: first what has no at, then the newest. Absent if there is nothing.
            While usage is absent, those of the namespace may be missing.
          type: array
          items:
            type: object
            required: [code, message]
            properties:
              code:
                type: string
                description: |
                  Later releases may add codes. These are about the whole namespace:
                  - `data_lost`, `evicted`: Redis lost data or evicted keys, at or before at.
                  - `refused`: marks for the time between from and at were refused at a limit, by any process.
                  - `erased`, `dropped`: count users were erased, or events dropped, between from and at, which is in the last 7 days.
                  - `removed`: there are more erases or drops than have been counted.
                  - `dropping`: event is being dropped.
                  - `writes_refused`: Redis answers queries, but takes no marks.
                  - `replica`: Redis is a writable replica.

                  These are about this process:
                  - `not_taken`: it has refused count marks since it started, for one reason.
                  - `pending`: count marks are overdue in its memory.
                  - `spooled`, `spool_damaged`: marks wait in its spool, or count files of that were set aside.
                  - `connections`: its connections do not reach Redis.
                  - `bridge_unmatched`: no key matches those of the bridge.
                  - `statsd_dropped`, `statsd_refused`: count datagrams were dropped, or lines refused, since it started.
              from: {type: string, format: date-time, description: When it began.}
              at: {type: string, format: date-time, description: 'When it last happened. Absent if it still goes on, or has no known time.'}
              count: {$ref: '#/components/schemas/Number'}
              event: {type: string}
              message: {type: string, description: What it affects.}
        pending_marks: {$ref: '#/components/schemas/Number'}
        pending_bytes: {$ref: '#/components/schemas/Number'}
        oldest_pending_seconds: {type: number}
        refusing: {type: boolean}
        last_flush: {$ref: '#/components/schemas/Time'}
        failed_flushes: {$ref: '#/components/schemas/Number'}
        repairs: {$ref: '#/components/schemas/Number'}
        spool_bytes: {$ref: '#/components/schemas/Number'}
        connections: {type: integer, description: "Open connections that this process has from Connect in Go, if any."}
        connection_trouble: {type: string, description: What keeps those from reaching Redis.}
        refused: {type: object, description: Marks by error code., additionalProperties: {$ref: '#/components/schemas/Number'}}
        refused_requests: {type: object, description: Requests to any route of this process by error code., additionalProperties: {$ref: '#/components/schemas/Number'}}
        warnings: {$ref: '#/components/schemas/Warnings'}
        arrival_groups:
          description: Absent if there are none, if Redis does not answer within half a second, or if its user may not read them.
          type: array
          items:
            description: >-
              waiting have been found and not taken, and unacknowledged have been taken. position is the minute up to which
              arrivals have been found. It stands still while the group has no consumer, and is absent while it is being created.
            type: object
            required: [name, event, gap, lease, waiting, unacknowledged]
            properties:
              name: {type: string}
              event: {$ref: '#/components/schemas/Selector'}
              gap: {$ref: '#/components/schemas/Duration'}
              lease: {$ref: '#/components/schemas/Duration'}
              waiting: {$ref: '#/components/schemas/Number'}
              unacknowledged: {$ref: '#/components/schemas/Number'}
              position: {$ref: '#/components/schemas/Time'}
        statsd:
          description: What the StatsD listener has received since the start, on all its addresses. Absent without a listener.
          type: object
          required: [datagrams, marks, ignored, refused]
          properties:
            datagrams: {$ref: '#/components/schemas/Number'}
            marks: {$ref: '#/components/schemas/Number'}
            ignored: {type: integer, format: int64, description: 'Lines of other metric types, or of events that are not in --statsd-events.'}
            refused:
              description: |
                Lines by cause. Later releases may add causes.
                - `oversized`: datagrams, not lines, of over 64 KiB.
                - `malformed`: not a StatsD line: binary, cut short, or with a bad ID or event.
                - `ambiguous`: a line that can be read in two ways, such as one with several values.
                - `sampled`: a set with a sample rate, which would leave users out.
                - `placeholder`: an ID such as `undefined` or `-`.
                - `not_taken`: refused as any mark may be. The status's own `refused` says why.
              type: object
              additionalProperties: {$ref: '#/components/schemas/Number'}
            dropped: {type: integer, format: int64, description: Datagrams that the kernel dropped. Absent where the system does not tell.}
        usage:
          description: The whole namespace against this server's limits. Absent if Redis does not answer within half a second.
          type: object
          required: [names, max_names, events, max_events, unfolded_bytes, unfolded_seconds]
          properties:
            names: {$ref: '#/components/schemas/Number'}
            evicted_at: {type: string, format: date-time, description: When Redis was last found to have evicted keys.}
            max_names: {$ref: '#/components/schemas/Number'}
            events: {$ref: '#/components/schemas/Number'}
            max_events: {$ref: '#/components/schemas/Number'}
            erases: {type: integer, description: 'Entries of the erase log, about 140 bytes each. Absent if the Redis user may not run ZCARD.'}
            connection_holders: {type: integer, description: The processes and sessions that hold connections. Absent if the Redis user may not read that.}
            unfolded_bytes: {$ref: '#/components/schemas/Number'}
            unfolded_seconds: {type: number, description: How long this server has known of the oldest unfolded record.}
