package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// order lists the packages so that each imports only those before it. docs/architecture.md has the layers.
var order = strings.Fields(`lsfconf build codec text mig host resreq job conf
	state sched admit
	rlimit zone api orders stream client disk trust names
	history raftstore cuda gpu/capture gpu gpu/sim cgroup fence launch probe patch daemon
	web master agent replay
	cli/option cli/table cli/lsf cli/compat cli/slurm cli/torque cli/rolling cli/patchinstall cli/basalt`)

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list", "-tags", "urfave_cli_no_docs"}, args...)...)
	cmd.Dir = ".."
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func shortName(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, "basalt/"), "pkg/")
}

func TestImportRule(t *testing.T) {
	t.Parallel()
	impure := []string{"os", "syscall", "math/rand", "math/rand/v2", "crypto/rand", "log", "log/slog", "sync"}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./pkg/...") {
		paths := strings.Fields(line)
		name := shortName(paths[0])
		rank := slices.Index(order, name)
		if rank < 0 {
			t.Errorf("%s has no place in the import order", name)
		}
		for _, path := range paths[1:] {
			switch imported := shortName(path); {
			case strings.HasPrefix(path, "basalt/") && slices.Index(order, imported) >= rank,
				rank <= slices.Index(order, "admit") && slices.Contains(impure, path),
				strings.Contains(path, "go-nvml") && !strings.HasPrefix(name, "gpu"),
				name == "cli/lsf" && slices.Contains([]string{"state", "sched", "admit"}, imported):
				t.Errorf("%s may not import %s", name, path)
			}
		}
	}
}

func TestCommandsLinkNothingHeavy(t *testing.T) {
	t.Parallel()
	for _, path := range goList(t, "-deps", "./cmd/lsfcmd", "./cmd/res") {
		for _, heavy := range []string{"crypto/tls", "net/http", "os/user", "raft", "sqlite", "go-nvml"} {
			if strings.Contains(path, heavy) {
				t.Errorf("lsfcmd or res links %s", path)
			}
		}
	}
	// Their initialisers would cost each command a twentieth of its time.
	for _, path := range goList(t, "-deps", "./cmd/lsfcmd") {
		if path == "crypto" || path == "regexp" {
			t.Errorf("lsfcmd links %s", path)
		}
	}
}
