#!/bin/bash
# Usage: VERSION=... SOURCE_DATE_EPOCH=... chart.sh OUT
# Packs the Helm chart, with the rules and dashboards that its links point at.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -rL packaging/helm/fabric-exporter "$work"
sed -i -E "s/^(version|appVersion):.*/\1: \"$VERSION\"/" "$work/fabric-exporter/Chart.yaml"
bash packaging/scripts/archive.sh "$work" fabric-exporter "$1/fabric-exporter-$VERSION.tgz"
