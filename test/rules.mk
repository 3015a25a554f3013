# The rule cases in every way: plainly and with duplicates, on Debian's Prometheus and on Prometheus 3's engine.
.PHONY: test-rules
test-rules: deps-build+test
	$(GO) test ./dashboards -run 'TestRules$$' -args -every-way
	$(GO) build -C test/prometheus3 -o "$(CURDIR)/dist/prometheus3" .
	$(GO) test ./dashboards -run 'TestRules$$' -args -every-way -promtool "$(CURDIR)/dist/prometheus3"
