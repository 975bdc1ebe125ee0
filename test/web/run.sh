#!/bin/sh
# Runs the tests that need Chromium or Prometheus, and gets those from Debian where they are missing.
# Screenshots are left in bin/screenshots.
set -eu

cd "$(dirname "$0")/../.."
tools=$PWD/.tools/prometheus
PATH=$PATH:$tools/usr/bin

die() {
	echo "test-web: $*" >&2
	exit 1
}

has() { command -v "$1" >/dev/null; }

need_apt() {
	has apt-get && [ "$(id -u)" = 0 ] || die "$1 is not on the PATH; install it, or run this once as root on Debian"
	apt-get update -qq
}

if ! has chromium; then
	need_apt chromium
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-inter fonts-dejavu-core
fi

# The package is only unpacked, since installing it would start a server.
if ! has prometheus || ! has promtool; then
	need_apt "prometheus, with promtool,"
	mkdir -p "$tools"
	(cd "$tools" && apt-get download -qq prometheus && dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb)
fi

go test -count=1 -parallel 1 -v -tags web ./test -run '^Test(ThePage|TheAlerts|Prometheus)'
