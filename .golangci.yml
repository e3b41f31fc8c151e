version: "2"

run:
  tests: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/rollcall/rollcall]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling] # Close, Flush and printing

  settings:
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports point down this list. Each rule denies the whole module and then
    # allows the packages below its own; "$" ends an exact path. Tests may
    # import anything.
    depguard:
      rules:
        cli:
          list-mode: lax
          files: ["**/internal/cli/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/sidecar
            - github.com/rollcall/rollcall/internal/importer
            - github.com/rollcall/rollcall/httpapi
            - github.com/rollcall/rollcall/internal/wire
            - github.com/rollcall/rollcall/aggregator
            - github.com/rollcall/rollcall/flush
            - github.com/rollcall/rollcall/internal/query
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny:
            - &upward
              pkg: github.com/rollcall/rollcall
              desc: imports point down the list in .golangci.yml
        sidecar-and-importer:
          list-mode: lax
          files: ["**/internal/sidecar/*.go", "**/internal/importer/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/demo
            - github.com/rollcall/rollcall/httpapi
            - github.com/rollcall/rollcall/internal/wire
            - github.com/rollcall/rollcall/aggregator
            - github.com/rollcall/rollcall/flush
            - github.com/rollcall/rollcall/internal/query
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny: [*upward]
        demo:
          list-mode: lax
          files: ["**/internal/demo/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/aggregator$
          deny: [*upward]
        studyapp:
          list-mode: lax
          files: ["**/cmd/studyapp/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/httpapi
            - github.com/rollcall/rollcall/aggregator
          deny: [*upward]
        bench:
          list-mode: lax
          files: ["**/bench/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/cli
            - github.com/rollcall/rollcall/internal/sidecar
            - github.com/rollcall/rollcall/internal/importer
            - github.com/rollcall/rollcall/httpapi
            - github.com/rollcall/rollcall/internal/wire
            - github.com/rollcall/rollcall/aggregator
            - github.com/rollcall/rollcall/flush
            - github.com/rollcall/rollcall/internal/query
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
            - github.com/rollcall/rollcall/internal/redisproc
            - github.com/rollcall/rollcall/internal/slowlink
          deny: [*upward]
        httpapi:
          list-mode: lax
          files: ["**/httpapi/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/wire
            - github.com/rollcall/rollcall/aggregator
            - github.com/rollcall/rollcall/flush
            - github.com/rollcall/rollcall/internal/query
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny: [*upward]
        wire:
          list-mode: lax
          files: ["**/internal/wire/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/aggregator
            - github.com/rollcall/rollcall/flush
            - github.com/rollcall/rollcall/internal/query
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny: [*upward]
        aggregator-extras:
          list-mode: lax
          files: ["**/aggregator/metrics/*.go", "**/aggregator/aggregatortest/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/aggregator$
            - github.com/rollcall/rollcall/flush
            - github.com/rollcall/rollcall/internal/query
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny:
            - *upward
            - &gin
              pkg: github.com/gin-gonic
              desc: an app that imports aggregator must not link Gin
        aggregator:
          list-mode: lax
          files: ["**/aggregator/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/flush
            - github.com/rollcall/rollcall/internal/flushapi
            - github.com/rollcall/rollcall/internal/query
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny:
            - *upward
            - *gin
            - &miniredis
              pkg: github.com/alicebob/miniredis
              desc: an app that imports aggregator must not link miniredis
            - &prometheus
              pkg: github.com/prometheus
              desc: an app that imports aggregator must not link Prometheus
        flush:
          list-mode: lax
          files: ["**/flush/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/flushapi
            - github.com/rollcall/rollcall/internal/query
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny: [*upward, *gin, *miniredis, *prometheus]
        flushapi-and-query:
          list-mode: lax
          files: ["**/internal/flushapi/*.go", "**/internal/query/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/store
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny: [*upward, *gin, *miniredis, *prometheus]
        store:
          list-mode: lax
          files: ["**/internal/store/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/redisrun
            - github.com/rollcall/rollcall/internal/spool
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny: [*upward, *gin, *miniredis, *prometheus]
        spool:
          list-mode: lax
          files: ["**/internal/spool/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/buffer
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny:
            - *upward
            - *gin
            - *miniredis
            - *prometheus
            - &redis
              pkg: github.com/redis/go-redis
              desc: the packages below store know no Redis
        buffer:
          list-mode: lax
          files: ["**/internal/buffer/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/calendar
            - github.com/rollcall/rollcall/internal/ident
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        calendar-and-ident:
          list-mode: lax
          files: ["**/internal/calendar/*.go", "**/internal/ident/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/config
            - github.com/rollcall/rollcall/internal/fault
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        leaves:
          list-mode: lax
          files: ["**/internal/config/*.go", "**/internal/fault/*.go", "!$test"]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
