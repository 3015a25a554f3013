#!/bin/bash
# Runs the pinned golangci-lint with the given arguments. On first use it installs it under the user's cache folder.
set -euo pipefail

version=2.12.2
tools=${XDG_CACHE_HOME:-$HOME/.cache}/fabric_exporter/tools
from_conda=$tools/bin/golangci-lint
from_go=$tools/golangci-lint-$version/golangci-lint

# conda-forge's build does not know its own version, so the record of its package is asked.
conda_has_it() { [ -x "$from_conda" ] && compgen -G "$tools/conda-meta/golangci-lint-$version-*.json" >/dev/null; }

if ! conda_has_it && [ ! -x "$from_go" ]; then
	echo "Installing golangci-lint $version into $tools" >&2
	if command -v micromamba >/dev/null; then
		if [ -d "$tools/conda-meta" ]; then verb=install; else verb=create; fi
		micromamba "$verb" -q -y -p "$tools" -c conda-forge "golangci-lint==$version" >&2 ||
			echo "micromamba failed; building from source instead" >&2
	fi
	conda_has_it || GOBIN=$(dirname "$from_go") "${GO:-go}" install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
if conda_has_it; then exec "$from_conda" "$@"; fi
exec "$from_go" "$@"
