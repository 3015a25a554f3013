# Each target first installs the system packages that it lacks: see test/deps/packages.txt.
# Further targets go in packaging/*.mk and test/*.mk.

GO ?= go
# Empty it where the race detector cannot run: make test RACE=
RACE ?= -race
# The simulations use one goroutine, and the contract's tests list names. The race detector would only make them ten times slower.
WITHOUT_RACE := ./internal/fabric/pairing ./internal/mesh/graph ./test/contract ./test/simfleet
# These mostly wait for a daemon's timers, and leave the processors idle.
WAITING := ./test/e2e/status ./test/e2e/verbs ./test/e2e/verdicts
# Of each package. It includes any wait for another lab on this machine.
LAB_TIMEOUT ?= 20m

VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),0.0.0-dev)
REVISION ?= $(or $(shell git rev-parse HEAD 2>/dev/null),unknown)
BRANCH ?= $(or $(shell git rev-parse --abbrev-ref HEAD 2>/dev/null),unknown)
VERSION_PACKAGE := github.com/prometheus/common/version
GO_LDFLAGS = -X $(VERSION_PACKAGE).Version=$(VERSION) -X $(VERSION_PACKAGE).Revision=$(REVISION) -X $(VERSION_PACKAGE).Branch=$(BRANCH)

LINT = "$$(GO='$(GO)' bash $(CURDIR)/test/deps/tool.sh golangci-lint)" run --allow-parallel-runners

.DEFAULT_GOAL := build
.NOTPARALLEL:
.PHONY: build lint test test-unit test-heavy test-light test-lab demo clean FORCE

build: deps-build
	$(GO) build -trimpath -ldflags '$(GO_LDFLAGS)' -o fabric_exporter ./cmd/fabric_exporter

lint: deps-build
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) && [ -z "$$unformatted" ] || { echo "gofmt is needed: $$unformatted" >&2; exit 1; }
	$(GO) vet -tags lab ./...
	CGO_ENABLED=0 $(GO) build ./...
	$(LINT) ./...

# Naming the packages of both halves first asks for a password once, at the start.
# The lab's first tests mostly wait too, so the light tests run beside them.
test: deps-build+lab+test test-heavy
	printf '%s\n' test-light test-lab | xargs -n 1 -P 2 $(MAKE) --no-print-directory

test-unit: test-heavy test-light

test-heavy: deps-build+test
	$(GO) test $(RACE) $(filter-out $(shell $(GO) list $(WITHOUT_RACE) $(WAITING)),$(shell $(GO) list ./...))

# The simulations have their own clock, and so can give way to everything else.
test-light: deps-build+test
	$(GO) test $(RACE) -p 1 $(WAITING)
	nice -n 19 $(GO) test $(WITHOUT_RACE)

test-lab: deps-build+lab+test
	GO='$(GO)' bash test/lab/run-tests.sh $(RACE) -timeout $(LAB_TIMEOUT)

demo: deps-build+lab+demo
	$(GO) run ./test/demo

clean:
	rm -rf fabric_exporter dist

# deps-lab installs the packages of one purpose, and deps-build+lab those of two.
deps-%: FORCE
	@bash test/deps/install.sh $(subst +, ,$*)

include $(wildcard packaging/*.mk test/*.mk)
