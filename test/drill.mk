# The fault drill: make drill DRILL='-seed 7 -only loss'
.PHONY: drill
drill: deps-build+lab+drill
	$(GO) run ./test/drill $(DRILL)
