#!/bin/sh
# The first process of a site's namespaces: it wires up the hosts, says "ready", and takes all with it once stdin ends.
#
#	site.sh WORK HOST...
#
# WORK holds home and opt, which hosts share, local, which becomes /usr/local, and hosts/HOST/var.
# A host that has a hosts/HOST/opt shares no /opt.
set -eu

mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs none /sys/fs/cgroup
mount --bind "$1" /mnt
shift
cd /mnt

mkdir -p etc/systemd/system
[ ! -d /etc/alternatives ] || cp -r /etc/alternatives etc/
echo 'root:x:0:0::/root:/bin/sh' >etc/passwd
echo 'root:x:0:' >etc/group
printf 'passwd: files directory\ngroup: files directory\nhosts: files\n' >etc/nsswitch.conf
mount --bind local /usr/local
ldconfig -X -C /mnt/etc/ld.so.cache /usr/local/lib
number=0
for host; do
	echo "10.0.0.$((number += 1)) $host"
done >etc/hosts

ip link add switch up type bridge
while read -r address host; do
	cp -r etc "hosts/$host/"
	unshare --mount --net --uts sh -ec '
		echo "$0" >/proc/sys/kernel/hostname
		mount --bind home /home
		mount --bind opt /opt
		mount -t tmpfs -o mode=755 none /run
		cd "hosts/$0"
		for own in opt var etc; do
			[ ! -d $own ] || mount --bind $own /$own
		done
		sleep infinity &
		echo $! >pid' "$host"
	read -r pid <"hosts/$host/pid"
	ip link add "$host" up master switch type veth peer name eth0 netns "$pid"
	printf '%s\n' 'link set lo up' "address add $address/24 dev eth0" 'link set eth0 up' | nsenter --target "$pid" --net ip -batch -
done <etc/hosts

echo ready
cat
