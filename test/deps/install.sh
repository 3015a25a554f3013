#!/bin/bash
# Usage: install.sh [--check] PURPOSE...
# Installs the packages that packages.txt lists for each purpose and this machine lacks. --check only names them.
set -euo pipefail

list=$(dirname "${BASH_SOURCE[0]}")/packages.txt
check=false
if [ "${1:-}" = --check ]; then
	check=true
	shift
fi

has() { command -v "$1" >/dev/null; }

# A build needs the compiler and the headers, wherever they came from.
can_build() {
	[ "${CGO_ENABLED:-}" != 0 ] || return 0
	# shellcheck disable=SC2086 # both variables hold several words
	printf '#include <%s>\n' infiniband/verbs.h rdma/rdma_cma.h rdma/fabric.h |
		${CC:-gcc} ${CGO_CFLAGS:-} -E -x c - >/dev/null 2>&1
}

missing=()
for purpose in "$@"; do
	packages=$(awk -v purpose="$purpose" '$1 == purpose { $1 = ""; print }' "$list")
	[ -n "$packages" ] || { echo "$list has no purpose '$purpose'" >&2; exit 2; }
	if [ "$purpose" = build ] && can_build; then continue; fi
	# shellcheck disable=SC2086,SC2016
	installed=$(dpkg-query -W -f '${Package}=${db:Status-Status} ' $packages 2>/dev/null) || true
	for package in $packages; do
		[[ " $installed " == *" $package=installed "* || " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
	done
done
[ ${#missing[@]} -gt 0 ] || exit 0

give_up() {
	echo "$1 Install these Debian packages, or your system's equivalents: ${missing[*]}" >&2
	exit 1
}
if $check; then
	echo "missing Debian packages: ${missing[*]}" >&2
	exit 1
fi
has apt-get || give_up "This machine has no apt-get."
as_root=()
if [ "$(id -u)" != 0 ]; then
	has sudo || give_up "You are not root, and there is no sudo."
	as_root=(sudo)
fi

echo "Installing missing packages${as_root:+ through sudo}: ${missing[*]}" >&2
# Debian starts a package's service unless policy-rc.d forbids it, and enables it for the next boot.
# A machine's own policy is left as it is.
"${as_root[@]}" bash -s -- "${missing[@]}" <<'ROOT' || give_up "The installation failed."
set -eu
policy=/usr/sbin/policy-rc.d
mark="# Written by fabric_exporter's test/deps/install.sh while it installs packages."
if [ ! -e $policy ] || grep -qF "$mark" $policy; then
	trap 'rm -f $policy' EXIT
	printf '#!/bin/sh\n%s\nexit 101\n' "$mark" >$policy
	chmod 755 $policy
fi
enabled() { find /etc/systemd/system -path '*.wants/prometheus*' -o -path '*.wants/lldpd*' -o -path '*.wants/opensm*' -o -path '*.wants/slurm*' -o -path '*.wants/munge*' 2>/dev/null || true; }
before=$(enabled)
export DEBIAN_FRONTEND=noninteractive
apt-get -qq update </dev/null || echo "Some package lists could not be fetched; trying with the rest." >&2
apt-get -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 install "$@" </dev/null >/dev/null
enabled | grep -vxF "$before" | xargs -r rm
ROOT
