#!/bin/bash
# Usage: VERSION=... SOURCE_DATE_EPOCH=... pack.sh BINARY ARCH MANUAL OUT tar|deb|rpm...
# Packs one binary, with the folder that manual.sh wrote. Run it from the repository's root.
set -euo pipefail
umask 022
export LC_ALL=C
binary=$1 arch=$2 manual=$3
mkdir -p "$4"
out=$(realpath "$4")
shift 4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The tarball is the part of a checkout that install.sh reads, and the packages hold what that installs.
name=fabric_exporter-$VERSION.linux-$arch
mkdir "$work/$name"
cp -r --parents LICENSE docs/*.md packaging/{install.sh,etc,kubernetes,slurm,systemd} dashboards/prometheus/*.yml dashboards/grafana/*.json "$work/$name"
cp -r "$manual" "$work/$name/manual"
install -m 755 "$binary" "$work/$name/fabric_exporter"
PREFIX=/usr SYSCONFDIR=/etc DESTDIR=$work/root bash "$work/$name/packaging/install.sh"
gzip -9n "$work/root/usr/share/man/man1/fabric_exporter.1"
cp -r packaging/{nfpm.yaml,hooks} "$work"
find "$work" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +

# dpkg and rpm must sort 1.0.0-rc.1 before 1.0.0, and git's 1.0.0-3-gabc1234 after it.
package_version=$(sed -E 's/-([0-9]+)-(g[0-9a-f]+)/+\1.\2/; s/-dirty$/+dirty/; s/-/~/; s/-/./g' <<<"$VERSION")

for format in "$@"; do
	if [ "$format" = tar ]; then
		bash packaging/scripts/archive.sh "$work" "$name" "$out/$name.tar.gz"
	else
		nfpm=$(bash test/deps/tool.sh nfpm)
		(cd "$work" && ARCH=$arch VERSION=$package_version "$nfpm" package --packager "$format" --target "$out" >/dev/null)
	fi
done
