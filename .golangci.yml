version: "2"

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point inward. In a lax rule the longest matching prefix decides.
    depguard:
      rules:
        schedule:
          list-mode: lax
          files: ["${base-path}/schedule/**", "!$test"]
          deny:
            - &no-kubernetes {pkg: k8s.io/, desc: this package knows nothing of Kubernetes}
            - &no-sigs {pkg: sigs.k8s.io/, desc: this package knows nothing of Kubernetes}
            - &nothing-of-ours {pkg: github.com/ebbtide-dev/ebbtide/, desc: the rest of Ebbtide builds on this package}
        budgets:
          list-mode: lax
          files: ["${base-path}/budgets/**", "!$test"]
          allow: [github.com/ebbtide-dev/ebbtide/schedule]
          deny: [*no-kubernetes, *no-sigs, *nothing-of-ours]
        api:
          list-mode: lax
          files: ["${base-path}/api/**", "!$test"]
          deny: [*nothing-of-ours]
        pure:
          list-mode: lax
          files:
            - "${base-path}/internal/state/snapshot/**"
            - "${base-path}/internal/state/policy/**"
            - "${base-path}/internal/plan/**"
            - "${base-path}/internal/report/forecast/**"
            - "!$test"
          deny:
            - {pkg: k8s.io/client-go/kubernetes, desc: &no-client the planner is pure and is handed what it reads}
            - {pkg: k8s.io/client-go/dynamic, desc: *no-client}
            - {pkg: k8s.io/client-go/rest, desc: *no-client}
            - {pkg: sigs.k8s.io/controller-runtime$, desc: *no-client}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client, desc: *no-client}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/log, desc: &no-logger the planner returns its reasons and logs nothing}
            - {pkg: github.com/go-logr/, desc: *no-logger}
            - {pkg: go.uber.org/zap, desc: *no-logger}
            - {pkg: k8s.io/klog, desc: *no-logger}
            - {pkg: log$, desc: *no-logger}
            - {pkg: log/slog, desc: *no-logger}
            - {pkg: github.com/ebbtide-dev/ebbtide/internal/cli, desc: the command line calls the planner}
        # The pipeline of docs/architecture.md: each stage may use those before it, and none after.
        state:
          list-mode: lax
          files: ["${base-path}/internal/state/**", "${base-path}/internal/ledger/**", "!$test"]
          allow: [github.com/ebbtide-dev/ebbtide/internal/state/, github.com/ebbtide-dev/ebbtide/internal/ledger]
          deny:
            - {pkg: github.com/ebbtide-dev/ebbtide/internal/, desc: what we know does not depend on what we decide or do}
        plan:
          list-mode: lax
          files: ["${base-path}/internal/plan/**", "${base-path}/internal/guard/**", "!$test"]
          allow:
            - github.com/ebbtide-dev/ebbtide/internal/state/policy
            - github.com/ebbtide-dev/ebbtide/internal/state/snapshot
            - github.com/ebbtide-dev/ebbtide/internal/ledger$
            - github.com/ebbtide-dev/ebbtide/internal/plan
            - github.com/ebbtide-dev/ebbtide/internal/parallel
            # The planner reads the description of each retire method, and makes none of its requests.
            - github.com/ebbtide-dev/ebbtide/internal/rotation/retire
          deny:
            - {pkg: github.com/ebbtide-dev/ebbtide/internal/, desc: what we decide does not depend on what we do or report}
        act-and-report:
          list-mode: lax
          files: ["${base-path}/internal/rotation/**", "${base-path}/internal/cleanup/**", "${base-path}/internal/report/**", "!$test"]
          deny:
            - {pkg: github.com/ebbtide-dev/ebbtide/internal/loops, desc: the loops call this package}
            - {pkg: github.com/ebbtide-dev/ebbtide/internal/cli, desc: the command line calls this package}
        loops:
          list-mode: lax
          files: ["${base-path}/internal/loops/**", "!$test"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime/pkg/manager, desc: &no-manager the simulation runs the loops without a manager}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/controller, desc: *no-manager}
            - {pkg: github.com/ebbtide-dev/ebbtide/internal/cli, desc: the command line starts the loops}
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!${base-path}/internal/cli/**"]
          deny:
            - {pkg: github.com/ebbtide-dev/ebbtide/controllers, desc: only the command line starts the controllers}
        product:
          list-mode: lax
          files: ["!$test", "!${base-path}/test/**"]
          deny:
            - {pkg: github.com/ebbtide-dev/ebbtide/test/, desc: test code stays out of the product}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ebbtide-dev/ebbtide]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
