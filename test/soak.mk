# Mixed sessions under random faults. A run prints its seed, and SOAK_SEED brings the same ones again.
# In soak-fleet and soak-traces the clock decides when the faults of the fabric begin, so their second half may differ.
SOAK_SEED ?= 0
SOAK_SESSIONS ?= 10000
SOAK_DURATION ?= 10m
SOAK = -count=1 -v -timeout 0 ./test/soak -seed $(SOAK_SEED)

.PHONY: soak soak-standin soak-sanitized soak-fleet soak-lab soak-traces
soak: deps-build+lab+test soak-standin soak-sanitized soak-fleet soak-lab soak-traces

soak-standin: deps-build+test
	$(GO) test $(SOAK) -run StandIn -sessions $(SOAK_SESSIONS) -sanitize=false

soak-sanitized: deps-build+test
	$(GO) test $(SOAK) -run StandIn -sessions $(SOAK_SESSIONS)

soak-fleet: deps-build+test
	$(GO) test $(SOAK) -run Fleet -duration $(SOAK_DURATION)

soak-lab: deps-build+lab+test
	$(GO) test -tags lab $(SOAK) -run Lab -duration $(SOAK_DURATION)

soak-traces: deps-build+lab+test
	$(GO) test -tags lab $(SOAK) -run Traces -duration $(SOAK_DURATION)
