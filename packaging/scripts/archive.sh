#!/bin/bash
# Usage: SOURCE_DATE_EPOCH=... archive.sh PARENT FOLDER OUTPUT
# Writes a gzipped tar whose bytes depend only on the files' names, contents and executable bits.
set -euo pipefail
LC_ALL=C tar -c -C "$1" --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" \
	--owner=0 --group=0 --numeric-owner --mode=a-st,u+rw,go=rX "$2" | gzip -n >"$3"
