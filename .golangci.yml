version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    staticcheck:
      # QF1008 would drop the names of embedded fields, which say whose key or error is meant.
      checks: [all, -QF1008]
  exclusions:
    presets:
      - std-error-handling
    rules:
      # A test helper keeps its parameters, so that each call says what it is about.
      - path: _test\.go
        linters: [unparam]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/fleetwave/fleetwave
