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
    rules:
      - {path: internal/store/keys.go, text: "exported method Keys"} # docs/storage.md describes each key

  settings:
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports point down this list. Each rule denies the whole module and then
    # allows the packages below its own; "$" ends an exact path. Tests and
    # benchmarks may import anything.
    depguard:
      rules:
        cli:
          list-mode: lax
          files: ["**/internal/cli/*.go", "!$test"]
          allow:
            - &sidecar github.com/rollcall/rollcall/internal/sidecar
            - &importer github.com/rollcall/rollcall/internal/importer
            - &backup github.com/rollcall/rollcall/internal/backup
            - &atomicfile github.com/rollcall/rollcall/internal/atomicfile
            - &wire github.com/rollcall/rollcall/internal/wire
            - &httpapi github.com/rollcall/rollcall/httpapi
            - &aggregator github.com/rollcall/rollcall/aggregator
            - &calendar github.com/rollcall/rollcall/internal/calendar
            - &ident github.com/rollcall/rollcall/internal/ident
            - &config github.com/rollcall/rollcall/internal/config
            - &fault github.com/rollcall/rollcall/internal/fault
          deny:
            - &upward {pkg: github.com/rollcall/rollcall, desc: imports point down the list in .golangci.yml}
        sidecar-and-importer:
          list-mode: lax
          files: ["**/internal/sidecar/*.go", "**/internal/importer/*.go", "!$test"]
          allow:
            - &demo github.com/rollcall/rollcall/internal/demo
            - github.com/rollcall/rollcall/internal/statsd
            - &spool github.com/rollcall/rollcall/internal/spool
            - &buffer github.com/rollcall/rollcall/internal/buffer
            - *backup
            - *atomicfile
            - *wire
            - &redisrun github.com/rollcall/rollcall/internal/redisrun
            - *httpapi
            - *aggregator
            - *calendar
            - *ident
            - *config
            - *fault
          deny: [*upward]
        demo-and-studyapp:
          list-mode: lax
          files: ["**/internal/demo/*.go", "**/cmd/studyapp/*.go", "!$test"]
          allow: [*httpapi, *aggregator]
          deny: [*upward]
        statsd:
          list-mode: lax
          files: ["**/internal/statsd/*.go", "!$test"]
          allow: [*wire, *aggregator, *ident]
          deny: [*upward]
        httpapi:
          list-mode: lax
          files: ["**/httpapi/*.go", "!$test"]
          allow:
            - *wire
            - &query github.com/rollcall/rollcall/internal/query
            - &intake github.com/rollcall/rollcall/internal/intake
            - *aggregator
            - *calendar
            - *ident
            - *config
            - *fault
          deny: [*upward]
        wire:
          list-mode: lax
          files: ["**/internal/wire/*.go", "!$test"]
          allow: [*aggregator]
          deny: [*upward]
        aggregator-extras:
          list-mode: lax
          files: ["**/aggregator/metrics/*.go", "**/aggregator/aggregatortest/*.go", "!$test"]
          allow:
            - &aggregator-only github.com/rollcall/rollcall/aggregator$
            - *calendar
            - *ident
            - *config
            - *fault
          deny:
            - *upward
            - &gin {pkg: github.com/gin-gonic, desc: an app that imports aggregator must not link Gin}
        aggregator:
          list-mode: lax
          files: ["**/aggregator/*.go", "!$test"]
          allow:
            - &flush github.com/rollcall/rollcall/flush
            - &flushapi github.com/rollcall/rollcall/internal/flushapi
            - *intake
            - &presence github.com/rollcall/rollcall/internal/presence
            - *query
            - *backup
            - &progress github.com/rollcall/rollcall/internal/progress
            - &bridge github.com/rollcall/rollcall/internal/bridge
            - &upkeep github.com/rollcall/rollcall/internal/upkeep
            - &writer github.com/rollcall/rollcall/internal/writer
            - &reader github.com/rollcall/rollcall/internal/reader
            - &store github.com/rollcall/rollcall/internal/store
            - &bitpage github.com/rollcall/rollcall/internal/bitpage
            - *spool
            - *buffer
            - *calendar
            - *ident
            - *config
            - *fault
          deny:
            - *upward
            - *gin
            - &miniredis {pkg: github.com/alicebob/miniredis, desc: an app that imports aggregator must not link miniredis}
            - &prometheus {pkg: github.com/prometheus, desc: an app that imports aggregator must not link Prometheus}
        flush:
          list-mode: lax
          files: ["**/flush/*.go", "**/internal/flushapi/*.go", "!$test"]
          allow: [*flushapi, *upkeep, *writer, *store, *redisrun, *spool, *buffer, *calendar, *ident, *config, *fault]
          deny:
            - *upward
            - *gin
            - *miniredis
            - *prometheus
            - &redis {pkg: github.com/redis/go-redis, desc: only redisrun talks to the client}
        presence:
          list-mode: lax
          files: ["**/internal/presence/*.go", "!$test"]
          allow: [*query, *store, *buffer, *calendar, *ident, *fault]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        query-and-bridge:
          list-mode: lax
          files: ["**/internal/query/*.go", "**/internal/bridge/*.go", "!$test"]
          allow:
            - *store
            - *redisrun
            - *bitpage
            - *buffer
            - *calendar
            - *ident
            - *config
            - *fault
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        backup:
          list-mode: lax
          files: ["**/internal/backup/*.go", "!$test"]
          allow: [*upkeep, *writer, *reader, *store, &journal github.com/rollcall/rollcall/internal/journal, *redisrun, *bitpage, *buffer, *calendar, *ident, *progress, *fault]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        upkeep-and-writer:
          list-mode: lax
          files: ["**/internal/upkeep/*.go", "**/internal/writer/*.go", "!$test"]
          allow: [*reader, *store, *journal, *redisrun, *bitpage, *buffer, *calendar, *ident, *progress, *config, *fault]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        reader:
          list-mode: lax
          files: ["**/internal/reader/*.go", "!$test"]
          allow: [*store, *journal, *redisrun, *bitpage, *calendar, *ident, *config, *fault]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        store:
          list-mode: lax
          files: ["**/internal/store/*.go", "!$test"]
          allow: [*journal, *redisrun, *bitpage, *buffer, *calendar, *ident, *config, *fault]
          deny: [*upward, *gin, *miniredis, *prometheus]
        journal:
          list-mode: lax
          files: ["**/internal/journal/*.go", "!$test"]
          allow: [*bitpage, *calendar]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        redisrun:
          list-mode: lax
          files: ["**/internal/redisrun/*.go", "!$test"]
          allow: [*fault]
          deny: [*upward, *gin, *miniredis, *prometheus]
        spool-and-config:
          list-mode: lax
          files: ["**/internal/spool/*.go", "**/internal/config/*.go", "!$test"]
          allow: [*buffer, *atomicfile, *calendar, *ident, *fault]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        buffer-and-bitpage:
          list-mode: lax
          files: ["**/internal/buffer/*.go", "**/internal/bitpage/*.go", "!$test"]
          allow: [*calendar, *ident, *fault]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        calendar-and-ident:
          list-mode: lax
          files: ["**/internal/calendar/*.go", "**/internal/ident/*.go", "**/internal/intake/*.go", "!$test"]
          allow: [*fault]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
        leaves:
          list-mode: lax
          files: ["**/internal/fault/*.go", "**/internal/progress/*.go", "**/internal/atomicfile/*.go", "!$test"]
          deny: [*upward, *gin, *miniredis, *prometheus, *redis]
