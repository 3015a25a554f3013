# The ofi transport is tested with libfabric 2.x as well as with the system's.
.PHONY: libfabric2
test-heavy: libfabric2

libfabric2:
	@bash test/e2e/ofi/libfabric2.sh
