#!/bin/bash
# Installs conda-forge's libfabric 2.x under the user's cache folder, for the tests of the ofi transport.
# Without micromamba it does nothing: those tests then skip, or in CI fail.
set -euo pipefail

version=2.6.0
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/fabric_exporter/libfabric2

if compgen -G "$prefix/conda-meta/libfabric-$version-*.json" >/dev/null; then exit 0; fi
if ! command -v micromamba >/dev/null; then
	echo "There is no micromamba to install libfabric $version with, so only the system's libfabric is tested." >&2
	exit 0
fi
echo "Installing libfabric $version into $prefix" >&2
if [ -d "$prefix/conda-meta" ]; then verb=install; else verb=create; fi
micromamba "$verb" -q -y -p "$prefix" -c conda-forge "libfabric==$version" >&2
