# e2e/, lab/ and scripts/images/ are modules of their own, so that what they import stays out of users' module graphs.
MODULES := . e2e lab scripts/images

GOLANGCI_VERSION := 2.16.0
GOLANGCI_LOCAL := $(CURDIR)/bin/golangci-lint-$(GOLANGCI_VERSION)
GOLANGCI = $(if $(findstring version $(GOLANGCI_VERSION) ,$(shell golangci-lint version 2>/dev/null)),golangci-lint,$(GOLANGCI_LOCAL))

# The benchmarks to run, as a pattern for go test -bench.
BENCH := .

# How long make fuzz gives each target.
FUZZTIME := 2m

# How long make soak lasts; at least 3m.
SOAKTIME := 10m

# What make dist builds for. Each Linux platform also gets the container images.
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

# Debian keeps nginx there, off a user's PATH.
export PATH := $(PATH):/usr/sbin

.PHONY: test test-traefik lint bench fuzz soak dist

test:
	@scripts/install-test-deps
	CGO_ENABLED=1 go test -race ./...
	CGO_ENABLED=1 go -C lab test -race ./...
	@# Never cached, since go test cannot see that the binary's sources have changed.
	go -C e2e test -count 1 ./...

# Debian has no Traefik, so this test stands apart.
test-traefik: export PATH := $(PATH):$(CURDIR)/bin/traefik-env/bin
test-traefik:
	@command -v traefik >/dev/null || command -v micromamba >/dev/null || { echo "Put traefik, or micromamba to install it, on PATH." >&2; exit 1; }
	@command -v traefik >/dev/null || micromamba create -y -q -p $(CURDIR)/bin/traefik-env --override-channels -c conda-forge 'traefik=3'
	go test -tags traefik -run Traefik ./cmd/mete/internal/door/forwardauth ./cmd/mete/internal/logs/accesslog

lint: $(filter $(GOLANGCI_LOCAL),$(GOLANGCI))
	set -e; for m in $(MODULES); do (cd $$m && go vet -tags traefik,soak ./... && $(GOLANGCI) run ./...); done

bench:
	go -C lab test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 1h ./...

fuzz:
	set -e; for p in $$(go list ./...); do for f in $$(go test -list '^Fuzz' $$p | grep '^Fuzz'); do \
		go test -run '^$$' -fuzz "^$$f\$$" -fuzztime $(FUZZTIME) $$p; done; done

# Linux only, since it caps each node's memory with prlimit.
soak:
	go -C lab test -tags soak -count 1 -timeout 0 -v ./soak -length $(SOAKTIME)

dist:
	scripts/dist $(PLATFORMS)

$(GOLANGCI_LOCAL):
	@echo "Installing golangci-lint $(GOLANGCI_VERSION) in bin/"
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@
