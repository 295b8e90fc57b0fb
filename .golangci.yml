version: "2"

run:
  tests: true
  timeout: 30m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usetesting
    - wastedassign
  settings:
    errcheck:
      # Nothing is left to do when one of these fails.
      exclude-functions:
        - (*database/sql.Conn).Close
        - (*database/sql.DB).Close
        - (*database/sql.Rows).Close
        - (*database/sql.Stmt).Close
        # These assert, and return the error only for a closer look.
        - (github.com/shardmysql/shardmysql/integration/internal/testkit.Twin).Fails
        - (github.com/shardmysql/shardmysql/integration/internal/testkit.Twin).Refuses
        - github.com/shardmysql/shardmysql/integration/internal/testkit.RequireRefusal
    gocritic:
      disabled-checks: [ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # Methods that implement an interface are documented there.
      - linters: [revive]
        text: "exported: exported method .* should have comment"
        path: (^|/)internal/

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/shardmysql/shardmysql]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
