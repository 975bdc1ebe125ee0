package test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"basalt/pkg/cli/lsf"
	"basalt/pkg/patch"
	"basalt/pkg/state"
)

// fingerprint lists all in an LSF_TOP that daemons do not write to.
func (c *cluster) fingerprint() string {
	c.t.Helper()
	return c.sh(`cd cluster; find conf 10.1 patch ! -type d -printf '%p %y %m %i %s %T@ %l\n' -o -printf '%p %m\n' | sort`)
}

func (c *cluster) patchIsRefused(why string, args ...string) {
	c.t.Helper()
	before := c.fingerprint()
	if _, stderr, code := c.run(c.path("10.1/install/patchinstall"), args...); code != 1 || !strings.Contains(stderr, why) {
		c.t.Errorf("patchinstall %q exits %d with %q, want %q", args, code, stderr, why)
	}
	c.expect("the tree after patchinstall "+strings.Join(args, " "), c.fingerprint(), before)
}

func TestAPatchSwitchesProgramsUnderRunningJobsAndRollsBack(t *testing.T) {
	c := startCluster(t, "--gpus", "A100-80GB:1")
	first, top := c.build(), patch.Top(c.top)
	second := makePackage(t, "2", replacing("bin/bnew", "#!/bin/sh\necho new\n"), replacing("bin/bsite", "#!/bin/sh\necho ours\n"), lacking("bin/bapp"), signedWith(newSigningKey(c)))
	c.write("esub", "#!/bin/sh\necho LSB_SUB_JOB_NAME=filtered >>$LSB_SUB_MODIFY_FILE\n", 0o755)
	c.sh("mv esub cluster/10.1/*/etc/; cd cluster/10.1/*/bin; echo theirs >bsite")
	settings := c.sh("cd cluster; find conf -type f -exec cksum {} + | sort")
	before := c.submit("-gpu", "num=1:mig=2/2", "echo >began; "+untilFinish+"; bjobs -noheader -o job_name $LSB_JOBID >name")
	c.awaitLine("began")

	unchanged := c.fingerprint()
	if report := c.patchinstall("-c", second); !strings.Contains(report, "add     "+top.BinDir()+"/bnew") ||
		!strings.Contains(report, "replace "+top.ServerDir()+"/lim") || !strings.Contains(report, "remove  "+top.BinDir()+"/bapp") {
		t.Errorf("-c says:\n%s", report)
	}
	c.expect("the tree after -c", c.fingerprint(), unchanged)
	if _, stderr, code := c.run(c.path("10.1/install/patchinstall"), second, "--silent"); code != 0 || strings.Count(stderr, "is kept as") != 1 || !strings.Contains(stderr, "bsite.site") {
		t.Fatalf("patchinstall exits %d with %q", code, stderr)
	}
	c.expect("the build", c.build(), "2")
	c.expect("the new commands, and the site's of the same name", c.sh("bnew; bsite; cat cluster/10.1/*/bin/bsite.site; ls cluster/10.1/*/bin | grep bapp; ls cluster/10.1/*/bin/compat | grep sbatch"), "new\nours\ntheirs\nsbatch")
	if again := c.patchinstall(second); !strings.HasSuffix(again, "Build 2 is installed already.") {
		t.Errorf("a second time it says %q", again)
	}
	if list := c.must(c.path("10.1/install/pversions")); !strings.Contains(list, ", Build "+first+"\n") || strings.Count(list, "Fix , build 2, installed") != 1 {
		t.Errorf("pversions says:\n%s", list)
	}
	c.expect("the builds that have bnew", c.sh("cluster/10.1/install/pversions -q bnew | cut -d: -f1"), "build 2")
	c.expect("the files of the package and of the build", c.must(c.path("10.1/install/pversions"), "-c", second), c.must(c.path("10.1/install/pversions"), "-b", "2"))
	// The old lim starts a job, and then a new one takes over both.
	between := c.submit("-gpu", "num=1:mig=2/2", "echo >between; "+untilFinish)
	c.awaitLine("between")
	c.signal(9, "host1/lim")
	c.awaitGone("host1", "lim")
	c.up()
	c.expect("lim's build", c.sh(`basename "$(dirname "$(dirname "$(readlink /proc/$(cat cluster/run/host1/lim.pid)/exe)")")" | cut -d- -f1`), "2")

	c.patchIsRefused("which is build 2", "-r", first)
	c.patchinstall("-r", second)
	c.expect("the build", c.build(), first)
	c.expect("the commands", c.sh("ls cluster/10.1/*/bin | grep -x 'bnew\\|bapp'"), "bapp")
	c.patchIsRefused("there is none to roll back", "-r", first)
	c.touch("finish")
	c.awaitJob(before, "stat", "DONE")
	c.awaitJob(between, "stat job_name", "DONE filtered")
	c.expect("what a job's own command found", c.awaitLine("name"), "filtered")
	c.expect("the configuration", c.sh("cd cluster; find conf -type f -exec cksum {} + | sort"), settings)
	c.expect("the history", c.sh("cluster/10.1/install/pversions --history | cut -d' ' -f4- | cut -d, -f1"), "installed build "+first+"\ninstalled build 2\nrolled back to build "+first)
}

func TestPatchinstallFindsTheClusterByThePathThatItWasGiven(t *testing.T) {
	c := newCluster(t)
	c.sh("mkdir export; ln -s export cluster")
	c.up()
	second := makePackage(t, "2")
	c.sh("mkdir patch; tar xzf " + second + " -C patch; patch/basalt-2/bin/patchinstall " + second)
	c.expect("the build", c.build(), "2")
	if said := c.patchinstall("-r", "2"); !strings.Contains(said, c.top+" has build") {
		t.Errorf("it says %q", said)
	}
}

func newSigningKey(c *cluster) string {
	c.t.Helper()
	key := filepath.Join(c.work, "signing-key")
	c.must("basalt", "keygen", key)
	return key
}

func TestABadPackageIsRefusedWithNothingChanged(t *testing.T) {
	c := startCluster(t)
	small := []draftEdit{replacing("bin/basalt", "#!/bin/sh\necho basalt version 2\n"), replacing("bin/compat/compat", "#!/bin/sh\n")}
	for _, name := range patch.Programs[1:] {
		small = append(small, replacing("bin/"+name, "#!/bin/sh\n"))
	}
	good := makePackage(t, "2", small...)
	content, err := os.ReadFile(good)
	if err != nil {
		t.Fatal(err)
	}
	c.write("cut", string(content[:len(content)/2]), 0o644)
	c.write("changed", strings.Replace(string(content), "echo basalt", "echo basalT", 1), 0o644)
	c.write("foreign", strings.Replace(string(content), `"platform": "linux`, `"platform": "sunos`, 1), 0o644)
	c.write("escaping", strings.Replace(string(content), `"bin/lsfcmd"`, `"bin/../../"`, 1), 0o644)
	c.write("ibm.tar.Z", "\x1f\x9d\x90lsf10.1_linux", 0o644)
	c.write("install.config", "\ufeff# ours\r\nexport lsf_top = “"+c.top+"”\r\n", 0o644)
	c.sh("tar czf other.tar.gz install.config")
	for why, args := range map[string][]string{
		"unexpected EOF":                  {"cut"},
		"checksum is not the manifest's":  {good, "changed"},
		"get the package for this binary": {"foreign"},
		"no plain path in bin":            {"escaping"},
		"which is a .tar.gz":              {"ibm.tar.Z"},
		"begins with a manifest":          {"other.tar.gz"},
		"no plain file":                   {"cluster"},
		"does not mean force":             {"-f", "cut", good},
		"use a build that reads it":       {"-f", "install.config", makePackage(t, "2", append(small, reading(state.FormatVersion+1, state.FormatVersion+1))...)},
		"its programs say":                {makePackage(t, "3", small...)},
		"do not run on this host":         {makePackage(t, "2", append(small, replacing("bin/basalt", "\x7fELF"))...)},
	} {
		c.patchIsRefused(why, args...)
	}
	installation, err := patch.Top(c.top).Lock()
	if err != nil {
		t.Fatal(err)
	}
	defer installation.Close()
	c.patchIsRefused("another patchinstall", good)
}

func TestARollbackThatCouldNotWorkIsRefused(t *testing.T) {
	c := startCluster(t)
	first := c.build()
	c.patchinstall(makePackage(t, "2"))
	backup := c.sh("echo cluster/patch/" + first + "-*")

	c.sh("cp " + backup + "/manifest.json .; sed -i 's/\"newest\": .*/\"newest\": 1/' " + backup + "/manifest.json")
	c.patchIsRefused("reads state in formats 1 to 1, and the cluster's is stored in format", "-r", "2")
	c.must("basalt", "down", "--dir", c.top)
	c.patchIsRefused("reads state in formats 1 to 1, and the cluster's is stored in format", "-r", "2")
	c.sh("cp manifest.json " + backup + "; echo >>" + backup + "/bin/res")
	c.patchIsRefused("the backup of build "+first+" is damaged", "-r", "2")
	c.sh("rm -r " + backup)
	c.patchIsRefused("the backup of build "+first+" cannot be used", "-r", "2")
	c.sh("echo '[' >cluster/patch/history.json")
	c.patchIsRefused("history.json cannot be read", "-r", "2")
}

func TestADirectoryFromBeforePatchesBecomesPatchable(t *testing.T) {
	c := startCluster(t)
	first, files := c.build(), map[string]string{}
	c.must("basalt", "down", "--dir", c.top)
	for _, name := range patch.Programs {
		files["bin/"+name] = c.read(filepath.Join(bin, name))
	}
	c.layOutPlain(files, lsf.Names()...)
	// Its own basalt would take it in, so the daemons are started by hand.
	c.startMaster("master1")
	c.sh("cluster/10.1/*/etc/lim --host host1 >>cluster/log/lim.log.host1 2>&1 &")
	id := c.submit("echo >began; " + untilFinish)
	c.awaitLine("began")

	c.must(filepath.Join(bin, "basalt"), "up", "--dir", c.top)
	c.expect("the build", c.build(), first)
	second := makePackage(t, "2")
	c.patchIsRefused("leave --rolling out", "--rolling", second)
	c.sh("mkdir cluster/run/gone; echo 4999999 >cluster/run/gone/lim.pid")
	said, restart, _ := strings.Cut(c.patchinstall(second), "jobs go on:\n")
	if !strings.Contains(said, "cannot be rolled back") {
		t.Errorf("it says only %q", said)
	}
	if restart, _, _ = strings.Cut(restart, "\n"); !regexp.MustCompile(`^  for pid in \d+ \d+ \d+;`).MatchString(restart) {
		t.Fatalf("it does not name just the three daemons that run: %s", restart)
	}
	c.sh(restart)
	c.expect("the daemons of build 2", c.sh("badmin showstatus | grep -c 'build 2$'"), "3")
	c.must("bsub", "-K", "true")
	c.touch("finish")
	c.awaitJob(id, "stat", "DONE")
	c.expect("what was set aside", c.sh("find cluster/10.1 -name '*.site'"), "")
}

func TestASignatureCountsOnlyWithAKeyThatTheHostTrusts(t *testing.T) {
	c := newCluster(t)
	key, keys, path := newSigningKey(c), patch.KeysDir(c.dirs("host1")), c.tinyPackage("2")
	check := func(why string) {
		t.Helper()
		p, err := patch.Check(strings.NewReader(c.read(path)))
		c.succeeds(err)
		if err := p.CheckSigned(keys); (err == nil) != (why == "") || !strings.Contains(fmt.Sprint(err), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
	check("is not signed")
	c.refuses("holds no private Ed25519 key", "basalt", "sign", "--key", key+".pub", path)
	c.refuses("file exists", "basalt", "keygen", key)
	c.must("basalt", "sign", "--key", key, path)
	check("signed by none of the keys")
	c.must("basalt", "keygen", "other")
	c.sh("umask 022; mkdir -p " + keys + "; cp other.pub " + keys)
	check("signed by none of the keys")
	trusted := c.write(filepath.Join(keys, "site.pub"), "\ufeff"+strings.ReplaceAll(c.read(key+".pub"), "\n", "\r\n"), 0o644)
	check("")
	c.succeeds(os.Chmod(trusted, 0o664))
	check("others can change it")
	c.succeeds(errors.Join(os.Chmod(trusted, 0o644), os.Chmod(keys, 0o757)))
	check("others can change it")
}

func TestEachShellsProfileFindsTheCommands(t *testing.T) {
	c := newCluster(t)
	c.top = filepath.Join(c.work, "it's a $top!x")
	c.up()
	for shell, script := range map[string]string{
		"sh": `. "$TOP/conf/profile.lsf"; . "$TOP/conf/profile.lsf"`, "tcsh": `source "$TOP/conf/cshrc.lsf"; source "$TOP/conf/cshrc.lsf"`,
	} {
		if program, err := exec.LookPath(shell); err == nil {
			bin := patch.Top(c.top).BinDir()
			for asked, want := range map[string]string{"N": bin, "Y": bin + "/compat:" + bin} {
				c.expect(shell+"'s paths", c.must("/usr/bin/env", "-i", "PATH=/usr/bin:/bin", "TOP="+c.top, "BASALT_COMPAT="+asked, program, "-c", script+"\nlsid >/dev/null && printenv PATH && printenv MANPATH"),
					want+":/usr/bin:/bin\n"+c.path("10.1/man")+":")
			}
		}
	}
}

func TestOneHostIsInstalledWithoutRootOrFlags(t *testing.T) {
	c := newCluster(t)
	top := filepath.Join(c.work, "top")
	for why, flags := range map[string][]string{
		"want 1, 3 or 5": {"--masters", "a,b"}, "names a twice": {"--hosts", "a a"}, "hostname -s": {"--masters", "m1.example.org"},
		"it also runs jobs": {"--hosts", "a", "--login", "a"}, `--cluster "../x"`: {"--cluster", "../x"}, "--set LSB_MBD_PORT=0": {"--set", "LSB_MBD_PORT=0"},
	} {
		c.refuses(why, "basalt", append([]string{"install", "--top", top}, flags...)...)
	}
	c.expectNoFile("top")
	c.sh("chmod g+w,-t .")
	if _, stderr, code := c.run("basalt", "install", "--top", top, "--local-dir", "local"); code != 0 || !strings.Contains(stderr, "could choose the programs") {
		t.Errorf("below a directory that others can write to, it exits %d with %q", code, stderr)
	}
	c.sh(". top/conf/profile.lsf; basalt join --first; test -s local/work/*/keys/authority.key")
}
