package test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"basalt/pkg/daemon"
	"basalt/pkg/state"
)

// laterPackage is build 2, whose daemons are compiled to know one format more.
func laterPackage(t *testing.T) string {
	t.Helper()
	dir, source := t.TempDir(), sure(filepath.Abs("../pkg/state/versions.go"))(t)
	later := strings.NewReplacer(fmt.Sprint("const FormatVersion = ", state.FormatVersion), fmt.Sprint("const FormatVersion = ", state.FormatVersion+1)).Replace(readText(t, source))
	overlay := sure(json.Marshal(map[string]any{"Replace": map[string]string{source: filepath.Join(dir, "versions.go")}}))(t)
	noError(t, os.WriteFile(filepath.Join(dir, "versions.go"), []byte(later), 0o644), os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o644))
	edits := []draftEdit{reading(1, state.FormatVersion+1)}
	// The settings are the Makefile's, so that all else is compiled already.
	for name, cgo := range map[string]string{daemon.Master: "0", daemon.Lim: "1"} {
		cmd := exec.Command("go", "build", "-overlay", filepath.Join(dir, "overlay.json"), "-trimpath", "-buildvcs=false", "-tags", "urfave_cli_no_docs",
			"-ldflags", "-s -w -X basalt/pkg/build.Number=2", "-o", dir, "basalt/cmd/"+name)
		cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo, "CGO_CFLAGS=-O2 -g -Wno-deprecated-declarations")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		edits = append(edits, replacing("bin/"+name, readText(t, filepath.Join(dir, name))))
	}
	return makePackage(t, "2", edits...)
}

func (c *cluster) expectFormat(want int) {
	c.t.Helper()
	_, rest, _ := strings.Cut(c.must("badmin", "showstatus"), "Format in use:")
	c.expect("the format", strings.Fields(rest)[0], fmt.Sprint(want))
}

func TestANewFormatIsWrittenOnlyOnceItIsFinalized(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--hosts", "2", "--set", "BASALT_SNAPSHOT_ENTRIES=4")
	const old, later = state.FormatVersion, state.FormatVersion + 1
	first, file, held := c.build(), laterPackage(t), c.submit("-H", "true")
	work := func() {
		for range 4 { // enough for a snapshot
			c.must("bsub", "-K", "true")
		}
	}
	c.must("basalt", "backup", "before")
	if out := c.patchinstall("--rolling", file); !strings.Contains(out, fmt.Sprintf("--finalize lets it write %d, and ends rollback", later)) {
		t.Errorf("patchinstall says:\n%s", out)
	}
	work()
	c.expectFormat(old)

	// The build before reads all that the later one has stored.
	c.must("basalt", "down", "--dir", c.top)
	c.patchinstall("-r", file)
	c.up()
	c.expectBuild(first)
	c.expect("the job", c.show(held, "stat"), "PSUSP")

	c.patchinstall(file)
	c.refuses("cannot be read by mbatchd on master1 (build "+first+")", c.installer(), "--finalize")
	c.must("badmin", "mbdrestart")
	c.must("lsadmin", "limrestart", "host1", "master1", "master2", "master3")
	c.refuses("cannot be read by lim on host2 (build "+first+"); ", c.installer(), "--finalize")
	c.expectFormat(old)
	c.must("lsadmin", "limshutdown", "host2")
	if out := c.patchinstall("--finalize"); !strings.Contains(out, "Rollback to a build that cannot read it has ended") || !strings.Contains(out, "last ran: host2.") {
		t.Errorf("patchinstall says:\n%s", out)
	}
	c.expectFormat(later)
	c.must("basalt", "restore", "before")
	c.expectFormat(later)

	unread := fmt.Sprint("format ", later)
	c.refuses(unread, c.installer(), "-r", file)
	c.refuses(unread, c.installer(), "--rolling", "-r", file)
	oldProgram := func(name string) string {
		return sure(filepath.Glob(c.path("patch/" + first + "-*/bin/" + name)))(t)[0]
	}
	c.must("/bin/sh", "-c", `$0 --host host2 >>cluster/log/lim.log.host2 2>&1 &`, oldProgram(daemon.Lim))
	c.await("the host that was away", func() error { return differs(c.hostStatus("host2"), "closed_LIM") })
	c.must("basalt", "down", "--dir", c.top)
	c.refuses(unread, c.installer(), "-r", file)
	c.refuses(fmt.Sprint("has format version ", later), oldProgram(daemon.Master), "--host", "master1")
	c.up()
	c.expectBuild("2")
	work()
	c.expect("the job", c.show(held, "stat"), "PSUSP")

	// A cluster that begins with the later build has nothing to go back to.
	c.must("basalt", "down", "--dir", c.top)
	for _, name := range []string{"master1", "master2", "master3"} {
		c.remove("work/"+name+"/raft", "work/"+name+"/history", "work/"+name+"/reign")
		noError(t, os.WriteFile(c.dirs(name).Founder(), nil, 0o600))
	}
	c.remove("work/host1/reign", "work/host2/reign")
	c.up()
	c.expectFormat(later)
}
