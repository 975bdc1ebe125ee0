// Package lsfconf holds the commented default configuration.
package lsfconf

import "embed"

// Files is the defaults. In them, @NAME@ marks what an installer fills in.
//
//go:embed lsf.conf lsf.shared lsf.cluster lsb.* profile.lsf cshrc.lsf
var Files embed.FS

// Units is the daemons' systemd units.
//
//go:embed systemd
var Units embed.FS
