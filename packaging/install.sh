#!/bin/bash
# Usage: [PREFIX=/usr/local] [DESTDIR=] [SYSCONFDIR=] packaging/install.sh
# Installs a built checkout or an unpacked tarball. It keeps a configuration that exists, and starts nothing.
set -euo pipefail
umask 022

source=$(dirname "${BASH_SOURCE[0]}")/..
packaging=$source/packaging
prefix=${PREFIX:-/usr/local}
prefix=${prefix%/}
case $prefix in
/usr | /usr/local) etc=${SYSCONFDIR:-/etc} ;;
*) etc=${SYSCONFDIR:-$prefix/etc} ;;
esac
root=${DESTDIR:-}
share=$prefix/share/fabric_exporter

fail() {
	echo "$1" >&2
	exit 1
}
# Both are written into the unit and the scripts, unquoted.
for dir in "$prefix/bin" "$etc"; do
	[[ $dir =~ ^/[[:alnum:]/._+@-]*$ ]] || fail "PREFIX and SYSCONFDIR must be absolute, and hold no spaces or special characters: $dir"
done
[ -f "$source/fabric_exporter" ] || fail "There is no fabric_exporter to install. Run make build first."

# put MODE FILE PATH installs a text with the paths of this installation in it.
put() {
	sed -E "s#/usr/bin/fabric_exporter#@prefix@/bin/fabric_exporter#g
		s#/usr/share/(doc/)?fabric_exporter#@prefix@/share/\1fabric_exporter#g
		s#/etc/(default/)?fabric_exporter#$etc/\1fabric_exporter#g
		s#:}/usr/local/bin:#:}@prefix@/bin:#
		s#@prefix@#$prefix#g" "$2" | install -D -m "$1" /dev/stdin "$root$3"
}
put_once() {
	if [ -e "$root$3" ] || [ -L "$root$3" ]; then echo "Keeping $root$3" >&2; else put "$@"; fi
}

manual=$source/manual
if [ ! -d "$manual" ]; then
	manual=$(mktemp -d)
	trap 'rm -r "$manual"' EXIT
	bash "$packaging/scripts/manual.sh" "$source/fabric_exporter" "$manual"
fi

install -D -m 755 "$source/fabric_exporter" "$root$prefix/bin/fabric_exporter"
put_once 644 "$packaging/etc/config.yml" "$etc/fabric_exporter/config.yml"
put_once 644 "$packaging/etc/environment" "$etc/default/fabric_exporter"
mkdir -p "$root$etc/fabric_exporter/peers"

for unit in fabric_exporter{,-fleet,-subnet}.service fabric_exporter-inventory.{service,timer}; do
	put 644 "$packaging/systemd/$unit" "$prefix/lib/systemd/system/$unit"
done
put 644 "$packaging/systemd/sysusers.conf" "$prefix/lib/sysusers.d/fabric_exporter.conf"
put 644 "$packaging/systemd/tmpfiles.conf" "$prefix/lib/tmpfiles.d/fabric_exporter.conf"
put 644 "$packaging/systemd/udev.rules" "$prefix/lib/udev/rules.d/90-fabric_exporter.rules"
for script in prolog epilog healthcheck; do put 755 "$packaging/slurm/$script" "$share/slurm/$script"; done
put 644 "$packaging/kubernetes/job.yaml" "$share/kubernetes/job.yaml"

put 644 "$manual/fabric_exporter.1" "$prefix/share/man/man1/fabric_exporter.1"
put 644 "$manual/completion.bash" "$prefix/share/bash-completion/completions/fabric_exporter"
put 644 "$manual/completion.zsh" "$prefix/share/zsh/site-functions/_fabric_exporter"

install -D -m 644 -t "$root$share/prometheus" "$source"/dashboards/prometheus/*.yml
install -D -m 644 -t "$root$share/grafana" "$source"/dashboards/grafana/*.json
install -D -m 644 -t "$root$prefix/share/doc/fabric_exporter" "$source/LICENSE" "$source"/docs/*.md
