#!/bin/bash
# Usage: tool.sh zig|helm|nfpm|golangci-lint
# Prints the path of a pinned tool. On first use it installs it under the user's cache folder.
set -euo pipefail

tools=${XDG_CACHE_HOME:-$HOME/.cache}/fabric_exporter/tools
tool=${1:-}
conda='' module=''
case $tool in
zig) version=0.15.2 conda=zig ;;
helm) version=4.2.0 conda=kubernetes-helm module=helm.sh/helm/v4/cmd/helm ;;
nfpm) version=2.47.0 module=github.com/goreleaser/nfpm/v2/cmd/nfpm ;;
golangci-lint) version=2.12.2 conda=golangci-lint module=github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
*) echo "usage: tool.sh zig|helm|nfpm|golangci-lint" >&2; exit 2 ;;
esac
prefix=$tools/$tool-$version
path=$prefix/bin/$tool

# Tests of several packages may ask at once.
mkdir -p "$tools"
exec 9>"$prefix.lock"
flock 9

if [ ! -x "$path" ] && [ -n "$conda" ] && command -v micromamba >/dev/null; then
	echo "Installing $tool $version into $prefix" >&2
	rm -rf "$prefix"
	micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$conda==$version" >&2 ||
		{ rm -rf "$prefix"; echo "micromamba could not install $tool" >&2; }
fi
if [ ! -x "$path" ] && [ -n "$module" ]; then
	echo "Building $tool $version into $prefix" >&2
	GOBIN=$prefix/bin "${GO:-go}" install "$module@v$version" >&2
fi
if [ -x "$path" ]; then
	echo "$path"
elif [ "$tool" = zig ] && [ "$(zig version 2>/dev/null)" = "$version" ]; then
	command -v zig
else
	echo "This needs $tool $version. Install micromamba, which fetches it from conda-forge, or put that version on PATH." >&2
	exit 1
fi
