#!/bin/bash
# Runs the tests that only the build tag "lab" brings in, one package at a time. Arguments go to go test.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
go=${GO:-go}

# shellcheck disable=SC2016 # a Go template
test_files() { "$go" list "$@" -f '{{range .TestGoFiles}}{{println (print $.Dir "/" .)}}{{end}}{{range .XTestGoFiles}}{{println (print $.Dir "/" .)}}{{end}}' ./... | sort; }
plain=$(test_files)
tagged=$(test_files -tags lab)

declare -A tests
while read -r file; do
	tests[${file%/*}]+=$(sed -nE 's/^func ((Test|Fuzz|Example)\w*)\(.*/\1/p' "$file" | tr '\n' '|')
done < <(comm -13 <(echo "$plain") <(echo "$tagged"))
[ ${#tests[@]} -gt 0 ] || { echo "no test carries the tag lab" >&2; exit 1; }

status=0
# The end-to-end packages go first: the drill needs both cores, and at the start other tests and CI's linters are still running.
mapfile -t packages < <(printf '%s\n' "${!tests[@]}" | awk '{ print !/\/test\/e2e\//, $0 }' | sort | cut -d' ' -f2-)
for package in "${packages[@]}"; do
	"$go" test -tags lab -count=1 -run "^(${tests[$package]%|})\$" "$@" "$package" || status=1
done
exit $status
