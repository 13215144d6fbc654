PREFIX ?= /usr/local
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# The binaries, the tests and the linter share one build of every library.
export CGO_ENABLED = 0
export GOFLAGS := $(shell go env GOFLAGS 2>/dev/null) -trimpath
GO_BUILD = go build

# Go knows better than make what is out of date, so its outputs are phony too.
.PHONY: help build install uninstall dist check test soak bench lint demo demo-down bin/reckon bin/lab bin/subscribe

build: bin/reckon bin/lab ## Build bin/reckon and bin/lab

install: ## Install reckon, its man pages, completions and unit under DESTDIR and PREFIX
	@deploy/install.sh '$(DESTDIR)' '$(PREFIX)'

uninstall: ## Remove those, and no settings or state
	cd '$(DESTDIR)$(PREFIX)' && rm -f bin/reckon lib/systemd/system/reckon.service \
		share/man/man1/reckon.1 share/man/man1/reckon-*.1 share/bash-completion/completions/reckon \
		share/zsh/site-functions/_reckon share/fish/vendor_completions.d/reckon.fish

dist: bin/nfpm ## Write binaries, debs, rpms and checksums for PLATFORMS to DIST
	@deploy/dist.sh '$(DIST)' $(PLATFORMS)

# Some packages mostly wait for timeouts and the disk, so more run at once than a small machine has cores.
check: lint ## Lint, and run every test that needs no lab
	go test -count=1 -short -p 4 ./...

test: bin/lab bin/nfpm ## Run the tests; those on real hosts need Linux and root
	@.ci/test.sh

SEEDS ?= 100000

soak: bin/lab bin/nfpm ## Run SEEDS simulations, the exhaustive tests, the long scenarios on real hosts and in QEMU, and a whole release
	go test -count=1 -timeout 0 ./e2e/sim -run TestSeeds -seeds $(SEEDS)
	go test -count=1 -timeout 0 ./events/store ./reconciler/admit -soak
	@.ci/packages.sh qemu
	@.ci/test.sh -timeout 0 -p 1 -parallel 1 ./e2e ./e2e/lab -soak

bench: build ## Measure reckon beside its baselines; BENCH names some of the benchmarks
	@.ci/packages.sh lab
	go run ./e2e/bench $(BENCH)

lint: bin/golangci-lint ## Check the Go code, its import rules and the shell scripts
	@.ci/packages.sh shellcheck
	find . -name '.?*' ! -name .ci -prune -o -name '*.sh' -exec shellcheck .ci/run {} +
	bin/golangci-lint run

demo: build bin/subscribe ## Boot seven hosts and leave the daemon keeping etcd and Kubernetes on five
	@e2e/lab/demo/demo.sh up

demo-down: bin/lab ## Remove the demo: its daemon, its hosts and .demo
	@e2e/lab/demo/demo.sh down

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

bin/reckon:
	deploy/build.sh $@

bin/lab:
	$(GO_BUILD) -o $@ ./e2e/lab/cmd/lab

bin/subscribe:
	$(GO_BUILD) -o $@ ./events/examples/subscribe

# Each tool is pinned in a module of its own, which keeps it out of the product's go.mod.
bin/nfpm: .ci/nfpm/go.mod .ci/nfpm/go.sum
	cd .ci/nfpm && $(GO_BUILD) -o ../../$@ tool

bin/golangci-lint: .ci/golangci-lint/go.mod .ci/golangci-lint/go.sum
	@echo 'Building golangci-lint, which takes a few minutes the first time.'
	cd .ci/golangci-lint && $(GO_BUILD) -o ../../$@ tool
