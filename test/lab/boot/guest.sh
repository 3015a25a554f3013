#!/bin/bash
# Process 1 of a guest. If it fails, the kernel panics, QEMU exits, and the lab shows the console.
# lab_name comes from the kernel's command line, and /lab/NAME.env sets the other variables.
# shellcheck disable=SC2154,SC1090
set -eu
[ $$ = 1 ] || { echo "this script runs only inside a lab guest" >&2; exit 2; }
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
. "/lab/$lab_name.env"

echo "$lab_name" >/proc/sys/kernel/hostname
mkdir -p /lib/modules /dev/shm /dev/pts
mount --bind "$kernel/lib/modules" /lib/modules
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
rm -f /etc/hosts /etc/resolv.conf /etc/hostname
cp /lab/hosts /etc/hosts
: >/etc/resolv.conf
ulimit -l unlimited
ulimit -n 65536

# rxe asks the crypto layer for crc32, which no module dependency records.
modprobe -a virtio_console virtio_net crc32_generic ib_uverbs rdma_ucm rdma_rxe $rds_modules

# The interface after the rails is QEMU's restricted user network: forwarded ports come in, and nothing goes out.
{
	rail=0
	echo "link set lo up"
	for address in $addresses 10.0.2.15; do
		echo "address add $address/24 dev eth$rail"
		echo "link set eth$((rail++)) up"
	done
} | ip -batch -
rail=0
for address in $addresses; do
	rdma link add "rxe$rail" type rxe netdev "eth$rail"
	rail=$((rail + 1))
done

cp /lab/agent /run/lab-agent
until port=$(compgen -G '/dev/vport*'); do sleep 0.1; done
if [ "$systemd" = false ]; then
	/run/lab-agent "$port" # not exec: process 1 must reap orphans, as bash does
	exit
fi

# The root shows the real machine's files: hide its container marks, and start none of its services.
rm -rf /.dockerenv /usr/sbin/policy-rc.d /etc/systemd/system/*.wants
for unit in timers.target systemd-{tmpfiles-setup,timesyncd,binfmt,modules-load}.service; do
	ln -sf /dev/null "/etc/systemd/system/$unit"
done
# No unit here comes from a generator, and all of them would run again at each daemon-reload.
rm -rf /lib/systemd/system-generators
/run/lab-agent "$port" &
exec /lib/systemd/systemd --unit=basic.target
