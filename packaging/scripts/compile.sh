#!/bin/bash
# Usage: GO_LDFLAGS=... compile.sh amd64|arm64 OUTPUT
# Builds the release binary with zig, against glibc 2.28. No path of this machine goes into it.
set -euo pipefail
arch=$1 out=$2
case $arch in
amd64) cpu=x86_64 ;;
arm64) cpu=aarch64 ;;
*) echo "There is no release for '$arch': choose amd64 or arm64." >&2; exit 2 ;;
esac
zig=$(bash test/deps/tool.sh zig)

# The rest of /usr/include is this machine's glibc, which zig must not see.
# The folder's name is stable, since it is part of the key of Go's cache.
headers=${RDMA_INCLUDE:-/usr/include}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/fabric_exporter
include=$cache/include/$(cksum <<<"$headers" | cut -d ' ' -f 1)
mkdir -p "$include"
for dir in infiniband rdma; do
	[ -d "$headers/$dir" ] || { echo "There is no $headers/$dir. Set RDMA_INCLUDE to the folder with the RDMA headers." >&2; exit 1; }
	ln -sfn "$headers/$dir" "$include/$dir"
done

export ZIG_GLOBAL_CACHE_DIR=$cache/zig ZIG_LOCAL_CACHE_DIR=$cache/zig
export CC="'$zig' cc -target $cpu-linux-gnu.2.28 -isystem '$include'"
export CGO_ENABLED=1 CGO_CFLAGS=-O2 CGO_CPPFLAGS='' CGO_LDFLAGS=-O2 GOOS=linux GOARCH=$arch GOAMD64=v1 GOARM64=v8.0
"${GO:-go}" build -trimpath -buildvcs=false -ldflags "-s -w -buildid= ${GO_LDFLAGS:-}" -o "$out" ./cmd/fabric_exporter
