# Releases and installation: see docs/install.md.

ARCHES ?= amd64 arm64
# The time of every file in a release.
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),315532800)
# A module of its own keeps Kubernetes' types out of the product's.
CHART_TESTS := test/e2e/packaging/chart

.PHONY: dist install test-chart test-dist lint-packaging

# A commit gives the same bytes whatever branch it is on.
dist: BRANCH = HEAD
dist: deps-build
	GO='$(GO)' VERSION='$(VERSION)' SOURCE_DATE_EPOCH='$(SOURCE_DATE_EPOCH)' GO_LDFLAGS='$(GO_LDFLAGS)' bash packaging/scripts/dist.sh $(ARCHES)

# sudo often has no Go on its PATH. It then installs what make build wrote.
install: $(if $(shell command -v $(GO)),build)
	PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' SYSCONFDIR='$(SYSCONFDIR)' bash packaging/install.sh

test-heavy: test-chart
test-chart: deps-build
	GO='$(GO)' $(GO) -C $(CHART_TESTS) test -count=1 ./...

test-dist: deps-build+lab+test+dist
	GO='$(GO)' $(GO) test -tags lab,dist -count=1 -timeout 60m -v -run '^TestRelease$$' ./test/e2e/packaging

lint: lint-packaging
lint-packaging: deps-build
	$(LINT) --build-tags lab,dist ./test/e2e/packaging
	cd $(CHART_TESTS) && $(LINT) ./...
