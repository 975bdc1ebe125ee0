# The deb and the rpm of make dist. They hold the tarball's tree, from which basalt install
# and basalt up copy a cluster's programs. So installing or removing one changes no cluster.
name: basalt
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: ${BUILD}
section: admin
maintainer: The Basalt project
license: Apache-2.0
description: |
  Batch scheduler for shared GPU clusters
  Basalt takes the commands and configuration files of LSF, and carves NVIDIA GPUs
  into MIG slices as jobs need them.
contents:
  - { src: dist/tree/basalt, dst: /usr/lib/basalt, type: tree }
  - { src: ../lib/basalt/bin/basalt, dst: /usr/bin/basalt, type: symlink }
  - { src: dist/tree/basalt/misc/systemd/*, dst: /usr/lib/systemd/system/ }
  - { src: dist/tree/man/man1/*, dst: /usr/share/man/man1/ }
  - { src: dist/tree/completions/*, dst: /usr/share/bash-completion/completions/ }
  - { src: dist/tree/basalt/misc/LICENSE, dst: /usr/share/doc/basalt/copyright }
  - { src: ../../../lib/basalt/misc/docs, dst: /usr/share/doc/basalt/docs, type: symlink }
overrides:
  deb:
    depends: [libc6 (>= 2.28)]
  rpm:
    depends: [glibc >= 2.28]
rpm:
  buildhost: localhost
