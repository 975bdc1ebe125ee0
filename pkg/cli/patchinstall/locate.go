package patchinstall

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/patch"
	"basalt/pkg/text"
)

const maxEnvFile = 1 << 20

func envFileOption(to *string) option.Option {
	return option.Text("f", option.File, to, "take LSF_TOP from this file, such as lsf.conf or install.config")
}

// locate finds the LSF_TOP of -f, or else the one that holds this program, or else that of LSF_ENVDIR.
// So a shell that is set up for one cluster cannot send another's patchinstall astray.
func locate(envFile string) (top patch.Top, err error) {
	self, _ := os.Executable()
	if envFile != "" {
		top, err = topIn(envFile)
	} else if _, missing := os.Readlink(filepath.Join(self, "../../etc")); missing == nil { // only an installed build has this link
		top = patch.Top(filepath.Join(self, "../../../.."))
	} else {
		top = patch.TopOf(client.EnvDir())
	}
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(top.BinDir(), "lsfcmd")); err != nil {
		return "", fmt.Errorf("%s holds no Basalt for %s (%w); source the cluster's conf/profile.lsf, or give -f", top, patch.Platform(), err)
	}
	dir, err := filepath.Abs(string(top))
	return patch.Top(dir), err
}

func topIn(envFile string) (top patch.Top, err error) {
	file, err := os.Open(envFile)
	if err != nil {
		return "", fmt.Errorf("-f: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxEnvFile))
	if err != nil {
		return "", fmt.Errorf("-f: %w", err)
	}
	for i, line := range strings.Split(text.Decode(content), "\n") {
		key, value, _ := strings.Cut(text.Straighten(line), "=")
		if name := strings.Join(strings.Fields(strings.ToUpper(key)), " "); name == "LSF_TOP" || name == "EXPORT LSF_TOP" {
			words, err := text.Words(value)
			if top = patch.Top(strings.Join(words, " ")); err != nil || !filepath.IsAbs(string(top)) {
				return "", fmt.Errorf("%s:%d: LSF_TOP %s: want a directory's full path", envFile, i+1, text.Shorten(value))
			}
		}
	}
	if top == "" {
		return "", fmt.Errorf("-f %s: it has no line LSF_TOP=DIRECTORY; -f names such a file, and does not mean force", envFile)
	}
	return top, nil
}
