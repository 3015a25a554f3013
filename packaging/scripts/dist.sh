#!/bin/bash
# Usage: VERSION=... SOURCE_DATE_EPOCH=... GO_LDFLAGS=... dist.sh ARCH...
# Writes a release into dist/. It is make dist that sets the variables.
set -euo pipefail
export LC_ALL=C
scripts=packaging/scripts
[[ $VERSION =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || { echo "VERSION is '$VERSION': write it as 1.2.3 or 1.2.3-rc.1." >&2; exit 2; }

rm -rf dist
for arch in "$@"; do
	echo "Building for $arch" >&2
	bash $scripts/compile.sh "$arch" "dist/linux-$arch/fabric_exporter"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
native=dist/linux-$("${GO:-go}" env GOHOSTARCH)/fabric_exporter
if [ ! -e "$native" ]; then
	native=$work/fabric_exporter
	"${GO:-go}" build -o "$native" ./cmd/fabric_exporter
fi
bash $scripts/manual.sh "$native" "$work/manual"

for arch in "$@"; do
	bash $scripts/pack.sh "dist/linux-$arch/fabric_exporter" "$arch" "$work/manual" dist tar deb rpm
done
bash $scripts/chart.sh dist
cd dist
sha256sum -- *.deb *.rpm *.tar.gz *.tgz | tee SHA256SUMS
