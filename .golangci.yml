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

    # Imports point down this list: each rule denies the whole module, and then
    # allows what is below its own packages. A path allows its subfolders too,
    # unless it ends in "$". Tests, testkit and bench may import anything.
    depguard:
      rules:
        app:
          list-mode: lax
          files: ["**/internal/app/**/*.go", "**/cmd/rollcall/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/app
            - &httpapi github.com/rollcall/rollcall/httpapi
            - &api github.com/rollcall/rollcall/internal/api
            - &aggregator github.com/rollcall/rollcall/aggregator
            - &backup github.com/rollcall/rollcall/internal/store/backup
            - &redisrun github.com/rollcall/rollcall/internal/redisrun
            - &config github.com/rollcall/rollcall/internal/config
            - &buffer github.com/rollcall/rollcall/internal/buffer
            - &atomicfile github.com/rollcall/rollcall/internal/atomicfile
            - &calendar github.com/rollcall/rollcall/internal/calendar
            - &ident github.com/rollcall/rollcall/internal/ident
            - &fault github.com/rollcall/rollcall/internal/fault
            - &wake github.com/rollcall/rollcall/internal/wake
          deny:
            - &upward {pkg: github.com/rollcall/rollcall, desc: imports point down the list in .golangci.yml}
        app-parts: # in addition, the parts of the programs know neither the commands nor the server
          list-mode: lax
          files: ["**/internal/app/*/*.go", "!**/internal/app/cli/*.go", "!$test"]
          deny:
            - {pkg: github.com/rollcall/rollcall/internal/app/cli, desc: the commands are at the top}
            - {pkg: github.com/rollcall/rollcall/internal/app/sidecar, desc: only the commands start the server}
        studyapp:
          list-mode: lax
          files: ["**/cmd/studyapp/*.go", "!$test"]
          allow: [*httpapi, *aggregator]
          deny: [*upward]
        httpapi:
          list-mode: lax
          files: ["**/httpapi/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/live
            - &query github.com/rollcall/rollcall/internal/query
            - *api
            - *aggregator
            - *calendar
            - *ident
            - *fault
          deny: [*upward]
        api:
          list-mode: lax
          files: ["**/internal/api/*.go", "!$test"]
          allow: [*aggregator, *query, *calendar, *ident, *fault]
          deny: [*upward]
        aggregator-extras:
          list-mode: lax
          files: ["**/aggregator/metrics/*.go", "**/aggregator/aggregatortest/*.go", "!$test"]
          allow: ["github.com/rollcall/rollcall/aggregator$", *config, *calendar, *ident]
          deny:
            - *upward
            - &gin {pkg: github.com/gin-gonic, desc: an app that imports aggregator must not link Gin}
        aggregator:
          list-mode: lax
          files: ["**/aggregator/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/flush
            - github.com/rollcall/rollcall/internal/live
            - github.com/rollcall/rollcall/internal/consumer
            - github.com/rollcall/rollcall/internal/arrival
            - &connection github.com/rollcall/rollcall/internal/connection
            - &store-and-its-parts github.com/rollcall/rollcall/internal/store
            - &bitpage github.com/rollcall/rollcall/internal/bitpage
            - *query
            - *config
            - *buffer
            - *calendar
            - *ident
            - *fault
          deny:
            - *upward
            - *gin
            - &miniredis {pkg: github.com/alicebob/miniredis, desc: an app that imports aggregator must not link miniredis}
            - &prometheus {pkg: github.com/prometheus, desc: an app that imports aggregator must not link Prometheus}
        flush:
          list-mode: lax
          files: ["**/flush/*.go", "!$test"]
          allow:
            - &write github.com/rollcall/rollcall/internal/store/write
            - &store github.com/rollcall/rollcall/internal/store$
            - *redisrun
            - *buffer
            - *calendar
            - *ident
            - *fault
            - *wake
          deny: &below-the-library
            - *upward
            - *gin
            - *miniredis
            - *prometheus
            - {pkg: github.com/redis/go-redis, desc: only store and redisrun talk to the client}
        consumer:
          list-mode: lax
          files: ["**/internal/consumer/*.go", "!$test"]
          allow: [github.com/rollcall/rollcall/internal/arrival, *redisrun, *fault]
          deny: *below-the-library
        live:
          list-mode: lax
          files: ["**/internal/live/*.go", "!$test"]
          allow: [*connection, *query, *store, *buffer, *calendar, *ident, *fault, *wake]
          deny: *below-the-library
        connection:
          list-mode: lax
          files: ["**/internal/connection/*.go", "!$test"]
          allow: [*store, *redisrun, *bitpage, *config, *calendar, *ident, *fault, *wake]
          deny: *below-the-library
        query:
          list-mode: lax
          files: ["**/internal/query/*.go", "!$test"]
          allow:
            - &read github.com/rollcall/rollcall/internal/store/read
            - *store
            - *redisrun
            - *bitpage
            - *buffer
            - *calendar
            - *ident
            - *fault
          deny: *below-the-library
        arrival:
          list-mode: lax
          files: ["**/internal/arrival/*.go", "!$test"]
          allow: [*query, *read, *store, *redisrun, *bitpage, *calendar, *ident, *fault, *wake]
          deny: *below-the-library
        backup-and-bridge:
          list-mode: lax
          files: ["**/internal/store/backup/*.go", "**/internal/store/bridge/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/store/admin
            - &compact github.com/rollcall/rollcall/internal/store/compact
            - *write
            - *store
            - *redisrun
            - *bitpage
            - *buffer
            - *calendar
            - *ident
            - *fault
          deny: *below-the-library
        admin:
          list-mode: lax
          files: ["**/internal/store/admin/*.go", "!$test"]
          allow: [*compact, *store, *redisrun, *bitpage, *calendar, *ident, *fault]
          deny: *below-the-library
        write-and-compact:
          list-mode: lax
          files: ["**/internal/store/write/*.go", "**/internal/store/compact/*.go", "!$test"]
          allow:
            - &journal github.com/rollcall/rollcall/internal/store/journal
            - *store
            - *redisrun
            - *bitpage
            - *buffer
            - *calendar
            - *ident
            - *fault
          deny: *below-the-library
        read:
          list-mode: lax
          files: ["**/internal/store/read/*.go", "!$test"]
          allow: [*store, *journal, *redisrun, *bitpage, *calendar, *ident, *fault]
          deny: *below-the-library
        store:
          list-mode: lax
          files: ["**/internal/store/*.go", "!$test"]
          allow:
            - github.com/rollcall/rollcall/internal/store/namemap
            - *journal
            - *redisrun
            - *bitpage
            - *buffer
            - *calendar
            - *ident
            - *fault
          deny: [*upward, *gin, *miniredis, *prometheus]
        journal:
          list-mode: lax
          files: ["**/internal/store/journal/*.go", "!$test"]
          allow: [*bitpage, *calendar]
          deny: *below-the-library
        namemap:
          list-mode: lax
          files: ["**/internal/store/namemap/*.go", "!$test"]
          allow: [*ident]
          deny: *below-the-library
        redisrun:
          list-mode: lax
          files: ["**/internal/redisrun/*.go", "!$test"]
          allow: [*fault]
          deny: [*upward, *gin, *miniredis, *prometheus]
        spool-and-config:
          list-mode: lax
          files: ["**/internal/buffer/spool/*.go", "**/internal/config/*.go", "!$test"]
          allow: [*buffer, *atomicfile, *calendar, *ident, *fault]
          deny: *below-the-library
        buffer-and-bitpage:
          list-mode: lax
          files: ["**/internal/buffer/*.go", "**/internal/bitpage/*.go", "!$test"]
          allow: [*calendar, *ident, *fault, *wake]
          deny: *below-the-library
        calendar-and-ident:
          list-mode: lax
          files: ["**/internal/calendar/*.go", "**/internal/ident/*.go", "!$test"]
          allow: [*fault]
          deny: *below-the-library
        leaves:
          list-mode: lax
          files: ["**/internal/fault/*.go", "**/internal/atomicfile/*.go", "**/internal/wake/*.go", "!$test"]
          deny: *below-the-library
