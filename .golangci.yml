version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - misspell
    - revive
    - unconvert
    - unparam
  # Exceptions go here, and `make lint` refuses nolint comments. The linter's cache
  # holds absolute paths, so a checkout that shares it with another may not find them.
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [bodyclose] # the reply is read to its end, or its channel is closed
        path: internal/agentapi/carrier\.go

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
