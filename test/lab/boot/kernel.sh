#!/bin/bash
# Run in an empty folder, with a kernel series as its argument. Leaves vmlinuz, lib/modules and initrd there.
# Debian's package is unpacked and never installed, so this needs no root and leaves the machine's boot alone.
set -euo pipefail
series=$1
PATH=$PATH:/usr/sbin:/sbin
apt_options=()

download() {
	local meta
	for meta in "linux-image-$series-amd64" linux-image-amd64; do
		image=$(apt-cache "${apt_options[@]}" depends "$meta" 2>/dev/null | awk '$1 == "Depends:" && !seen++ { print $2 }') || continue
		if [[ $image == "linux-image-$series."* ]]; then
			apt-get "${apt_options[@]}" -qq download "$image"
			return
		fi
	done
	return 1
}

if ! download; then
	# The machine's package lists are missing or stale: fetch a private copy.
	mkdir -p apt/lists/partial apt/cache
	apt_options=(-o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt/cache")
	apt-get "${apt_options[@]}" -qq update || echo "some package lists could not be fetched" >&2
	download || { echo "apt offers no Linux $series: the lab needs Debian 12 with its security archive" >&2; exit 1; }
fi
version=${image#linux-image-}

dpkg-deb -x ./*.deb package
mkdir lib
mv "package/boot/vmlinuz-$version" vmlinuz
if [ -d package/lib/modules ]; then mv package/lib/modules lib; else mv package/usr/lib/modules lib; fi
depmod -b "$PWD" "$version"

# The initrd holds only what mounts the root, numbered in the order of loading.
mkdir -p root/{bin,modules,lower,upper,new}
cp /bin/busybox root/bin/
modprobe -C /dev/null -d "$PWD" -S "$version" -a --show-depends virtio_pci 9pnet_virtio 9p overlay |
	sed -n 's/^insmod \(.*\.ko[.a-z]*\).*/\1/p' | awk '!seen[$0]++' >boot-modules
order=100
while read -r module; do
	order=$((order + 1))
	xz -dcf "$module" >"root/modules/$order.ko"
done <boot-modules
cat >root/init <<'INIT'
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
for module in /modules/*.ko; do insmod "$module"; done
options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$options,ro,cache=loose" host /lower
mount -t tmpfs -o mode=755 tmpfs /upper
mkdir /upper/files /upper/work
mount -t overlay -o lowerdir=/lower,upperdir=/upper/files,workdir=/upper/work overlay /new
mkdir -p /new/lab
mount -t 9p -o "$options" lab /new/lab
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t devtmpfs devtmpfs /new/dev
exec switch_root /new /bin/bash /lab/guest.sh
INIT
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc -R 0:0) >initrd
rm -rf ./*.deb apt package root boot-modules
