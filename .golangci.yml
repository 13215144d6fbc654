version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/reckon/reckon]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - usestdlibvars
    - wastedassign
    - zerologlint

  exclusions:
    presets: [std-error-handling]
    rules:
      # Only the pure packages are denied the clock, and their tests are not.
      - linters: [forbidigo]
        path-except: ^(fsm|reconciler/(admit|forecast|plan|render|status))/
      - linters: [forbidigo]
        path: _test\.go$
      # Tests of bad input misspell on purpose.
      - linters: [misspell]
        path: _test\.go$

  settings:
    errcheck:
      exclude-functions:
        - (*os.Process).Release

    govet:
      enable: [nilness, unusedwrite]

    nolintlint:
      require-explanation: true
      require-specific: true

    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTicker|NewTimer)$
          msg: this package has no clock; take the time as an argument
        - pattern: ^(fmt\.Print(f|ln)?|print|println)$
          msg: this package does no I/O

    # Who may import whom. Tests may reach across, except into e2e.
    depguard:
      rules:
        foundations:
          files: ["${config-path}/config/textfile/**", "${config-path}/events/*.go", "!$test"]
          list-mode: lax
          deny: &layers
            - pkg: github.com/reckon/reckon/
              desc: it would cross the layers; see the rules in .golangci.yml
        config:
          files: ["${config-path}/config/*.go", "${config-path}/config/yamldoc/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config/textfile$
            - github.com/reckon/reckon/config/yamldoc$
            - github.com/reckon/reckon/events$
        keypair:
          files: ["${config-path}/config/keypair/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config/textfile$
        store-and-examples:
          files: ["${config-path}/events/*/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config/keypair$
            - github.com/reckon/reckon/config/textfile$
            - github.com/reckon/reckon/events$
        fsm:
          files: ["${config-path}/fsm/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/events$
        render:
          files: ["${config-path}/reconciler/render/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/events$
            - github.com/reckon/reckon/fsm$
        plan:
          files: ["${config-path}/reconciler/plan/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/events$
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler/render$
        around-the-planner:
          files:
            - ${config-path}/reconciler/admit/**
            - ${config-path}/reconciler/forecast/**
            - ${config-path}/reconciler/status/**
            - "!$test"
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/drivers/survey/hostsetup$
            - github.com/reckon/reckon/events$
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler/plan$
            - github.com/reckon/reckon/reconciler/render$
        discover:
          files: ["${config-path}/reconciler/discover/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler/admit$
        reconciler:
          files: ["${config-path}/reconciler/*.go", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/events$
            - github.com/reckon/reckon/events/store$
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler/admit$
            - github.com/reckon/reckon/reconciler/forecast$
            - github.com/reckon/reckon/reconciler/plan$
            - github.com/reckon/reckon/reconciler/render$
            - github.com/reckon/reckon/reconciler/status$
        gate:
          files: ["${config-path}/reconciler/gate/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler$
        live:
          files: ["${config-path}/reconciler/live/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/drivers/
            - github.com/reckon/reckon/events$
            - github.com/reckon/reckon/events/store$
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler$
            - github.com/reckon/reckon/reconciler/admit$
            - github.com/reckon/reckon/reconciler/gate$
            - github.com/reckon/reckon/reconciler/render$
            - github.com/reckon/reckon/reconciler/status$
        views:
          files: ["${config-path}/reconciler/metrics/**", "${config-path}/reconciler/web/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config/keypair$
            - github.com/reckon/reckon/config/textfile$
            - github.com/reckon/reckon/events$
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler/audit$
            - github.com/reckon/reckon/reconciler/status$
        humanize:
          files: ["${config-path}/reconciler/humanize/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/events$
            - github.com/reckon/reckon/fsm$
        notify:
          files: ["${config-path}/reconciler/notify/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/events$
            - github.com/reckon/reckon/events/store$
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler/humanize$
            - github.com/reckon/reckon/reconciler/status$
            - github.com/reckon/reckon/reconciler/web$
        # These wire the rest together, so they may import all of it but the command.
        daemon-and-client:
          files: ["${config-path}/reconciler/daemon/**", "${config-path}/reconciler/client/**", "${config-path}/reconciler/internal/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/drivers/
            - github.com/reckon/reckon/events
            - github.com/reckon/reckon/fsm$
            - github.com/reckon/reckon/reconciler
        no-terminal:
          files: ["${config-path}/reconciler/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/spf13/, desc: &terminal flags and the terminal belong in cmd/reckon}
            - {pkg: charm.land/, desc: *terminal}
            - {pkg: golang.org/x/term, desc: *terminal}
        # The compiler, by refusing cycles, keeps drivers to those below them.
        drivers:
          files: ["${config-path}/drivers/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/config/textfile$
            - github.com/reckon/reckon/config/yamldoc$
            - github.com/reckon/reckon/drivers/
        readers-of-files:
          files: ["${config-path}/cmd/reckon/internal/**", "${config-path}/reconciler/audit/**", "!$test"]
          list-mode: lax
          deny: *layers
          allow:
            - github.com/reckon/reckon/config$
            - github.com/reckon/reckon/config/textfile$
            - github.com/reckon/reckon/config/yamldoc$
            - github.com/reckon/reckon/events$
        # A new package imports nothing of ours until it has a rule here.
        unlisted:
          files:
            - "!$test"
            - "!${config-path}/cmd/reckon/**"
            - "!${config-path}/config/*.go"
            - "!${config-path}/config/keypair/**"
            - "!${config-path}/config/textfile/**"
            - "!${config-path}/config/yamldoc/**"
            - "!${config-path}/drivers/**"
            - "!${config-path}/e2e/**"
            - "!${config-path}/events/**"
            - "!${config-path}/fsm/**"
            - "!${config-path}/reconciler/*.go"
            - "!${config-path}/reconciler/admit/**"
            - "!${config-path}/reconciler/audit/**"
            - "!${config-path}/reconciler/client/**"
            - "!${config-path}/reconciler/daemon/**"
            - "!${config-path}/reconciler/discover/**"
            - "!${config-path}/reconciler/forecast/**"
            - "!${config-path}/reconciler/gate/**"
            - "!${config-path}/reconciler/humanize/**"
            - "!${config-path}/reconciler/internal/**"
            - "!${config-path}/reconciler/live/**"
            - "!${config-path}/reconciler/metrics/**"
            - "!${config-path}/reconciler/notify/**"
            - "!${config-path}/reconciler/plan/**"
            - "!${config-path}/reconciler/render/**"
            - "!${config-path}/reconciler/status/**"
            - "!${config-path}/reconciler/web/**"
          list-mode: lax
          deny: *layers

        product:
          files: ["!${config-path}/e2e/**"]
          list-mode: lax
          deny:
            - pkg: github.com/reckon/reckon/e2e
              desc: the product does not depend on its test rigs

        light-events:
          files: ["${config-path}/events/*.go", "${config-path}/events/examples/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nats-io/nats-server, desc: &light every subscriber would have to build it}
            - {pkg: k8s.io/, desc: *light}

        pure:
          files:
            - ${config-path}/drivers/survey/hostsetup/**
            - ${config-path}/fsm/**
            - ${config-path}/reconciler/admit/**
            - ${config-path}/reconciler/forecast/**
            - ${config-path}/reconciler/plan/**
            - ${config-path}/reconciler/render/**
            - ${config-path}/reconciler/status/**
            - "!$test"
          list-mode: lax
          allow: [net/netip$, net/url$]
          deny:
            - {pkg: os, desc: &pure "this package is a pure function of its input: no I/O, no chance"}
            - {pkg: net, desc: *pure}
            - {pkg: io/fs, desc: *pure}
            - {pkg: io/ioutil, desc: *pure}
            - {pkg: syscall, desc: *pure}
            - {pkg: log, desc: *pure}
            - {pkg: crypto/rand, desc: *pure}
            - {pkg: math/rand, desc: *pure}
            - {pkg: golang.org/x/sys, desc: *pure}
            - {pkg: github.com/nats-io/, desc: *pure}
            - {pkg: github.com/rs/zerolog, desc: *pure}
