# The comparisons of docs/performance.md. BENCH_FLAGS takes such as -pairs 5 -only read_lat.
BENCH_FLAGS ?=

.PHONY: bench bench-standin bench-cost bench-growth bench-rules bench-lab bench-verdicts bench-links bench-fleet bench-check

# Every part runs, and one that misses a target fails the whole.
bench: deps-build+lab+test
	$(MAKE) --no-print-directory --keep-going bench-standin bench-cost bench-growth bench-rules bench-lab bench-verdicts bench-links bench-fleet bench-check

bench-standin bench-cost bench-rules bench-lab bench-fleet bench-check: bench-%: deps-build+lab+test
	$(GO) run ./test/bench $(BENCH_FLAGS) $*

bench-verdicts bench-links: bench-%: deps-build
	$(GO) run ./test/bench $(BENCH_FLAGS) $*

bench-growth: deps-build+test
	$(GO) test -p 1 -run '^$$' -bench . -count 5 ./collector/... ./internal/mesh/...
