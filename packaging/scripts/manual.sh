#!/bin/bash
# Usage: manual.sh BINARY FOLDER
# Writes the man page and the shell completions. BINARY must run on this machine.
set -euo pipefail
binary=$1 out=$2
mkdir -p "$out"

"$binary" --completion-script-bash | sed '/./,$!d' >"$out/completion.bash"
"$binary" --completion-script-zsh | sed '/./,$!d' >"$out/completion.zsh"

# kingpin would put all lines of --version into the title, and gives NAME nothing for whatis.
{
	cat <<'ROFF'
.TH FABRIC_EXPORTER 1 "" fabric_exporter
.SH NAME
fabric_exporter \- Prometheus exporter for InfiniBand, RoCE and RDS fabrics
ROFF
	"$binary" --help-man | sed -n '/^\.SH "SYNOPSIS"/,$p'
	cat <<'ROFF'
.SH FILES
.TP
.I /etc/fabric_exporter/config.yml
The service's configuration.
.TP
.I /etc/default/fabric_exporter
The service's flags, and the settings of the Slurm scripts.
.TP
.I /run/fabric_exporter/pause
While it exists, no heavy test runs.
.TP
.I /var/lib/fabric_exporter/maintenance.json
The end of this host's maintenance, as the maintenance command set it.
.TP
.I /usr/share/fabric_exporter
Prometheus rules, Grafana dashboards and Slurm scripts.
.TP
.I /usr/share/doc/fabric_exporter
The manual.
ROFF
} >"$out/fabric_exporter.1"
