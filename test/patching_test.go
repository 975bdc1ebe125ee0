package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"basalt/pkg/daemon"
	"basalt/pkg/patch"
)

// busyCluster has two hosts with a GPU each. A host that stays away shows as UNKWN sooner than by default.
func busyCluster(t *testing.T, masters string) *cluster {
	t.Helper()
	return startCluster(t, "--masters", masters, "--hosts", "2", "--slots", "8", "--gpus", "A100-80GB:1", "--set", "BASALT_UNKNOWN_SECONDS=20")
}

// keepBusy runs a MIG job on each host, and submits more without pause. The function that it returns judges how they fared.
func (c *cluster) keepBusy() (judge func()) {
	c.t.Helper()
	var lasting, brief []string
	for _, host := range []string{"host1", "host2"} {
		lasting = append(lasting, c.submit("-m", host, "-gpu", "num=1:mig=3/3", "echo $CUDA_VISIBLE_DEVICES >>"+host+"; "+untilFinish+"; exit 7"))
		c.awaitLine(host)
		c.awaitJob(lasting[len(lasting)-1], "stat", "RUN")
	}
	held, stop := c.hardware(), make(chan struct{})
	var loop sync.WaitGroup
	halt := sync.OnceFunc(func() {
		close(stop)
		loop.Wait()
	})
	c.t.Cleanup(halt)
	loop.Go(func() {
		for {
			stdout, stderr, code := c.run("bsub", "-o", "/dev/null", "-gpu", "num=1:mig=1/1", "echo $LSB_JOBID >>ran")
			if code != 0 {
				c.t.Errorf("bsub exits %d: %s%s", code, stdout, stderr)
				return
			}
			brief = append(brief, submittedJob.FindStringSubmatch(stdout)[1])
			if stdout, stderr, _ = c.run("bjobs", append([]string{"-noheader", "-o", "stat"}, lasting...)...); stdout != "RUN\nRUN\n" {
				c.t.Errorf("the running jobs show as %q: %s", stdout, stderr)
				return
			}
			select {
			case <-stop:
				return
			case <-time.After(20 * time.Millisecond): // other tests need the CPU too
			}
		}
	})
	return func() {
		c.t.Helper()
		halt()
		for _, instance := range held {
			if !slices.Contains(c.hardware(), instance) {
				c.t.Errorf("the instance %+v has been destroyed", instance)
			}
			c.expect("the starts of the job on "+instance.Host, c.awaitLine(instance.Host), instance.UUID)
		}
		c.touch("finish")
		c.await("all jobs to end", func() error { return differs(c.must("bjobs"), "") })
		c.expect("the lasting jobs", c.must("bjobs", append([]string{"-noheader", "-o", "stat exit_code"}, lasting...)...), "EXIT 7\nEXIT 7")
		ran := strings.Fields(c.awaitLine("ran"))
		c.expect("the brief jobs that ran", fmt.Sprint(slices.Sorted(slices.Values(ran))), fmt.Sprint(slices.Sorted(slices.Values(brief))))
		c.expect("those that are done", fmt.Sprint(strings.Count(c.must("bjobs", "-a", "-noheader", "-o", "stat"), "DONE")), fmt.Sprint(len(brief)))
	}
}

var daemonRow = regexp.MustCompile(`(?m)^ +(\w+) on (\w+): +(?:build )?(\S+)$`)

// builds returns each daemon's, by HOST/DAEMON.
func (c *cluster) builds() map[string]string {
	c.t.Helper()
	all := map[string]string{}
	for _, row := range daemonRow.FindAllStringSubmatch(c.must("badmin", "showstatus"), -1) {
		all[row[2]+"/"+row[1]] = row[3]
	}
	return all
}

// expectBuild goes by the programs that the kernel says run, as well as by what they say.
func (c *cluster) expectBuild(want string) {
	c.t.Helper()
	c.expect("the commands' build", c.build(), want)
	pidFiles, _ := filepath.Glob(c.path("run/*/*.pid"))
	builds := c.builds()
	c.expect("the number of daemons", fmt.Sprint(len(builds)), fmt.Sprint(len(pidFiles)))
	for name, build := range builds {
		c.expect("the build of "+name, build, want)
		if program, err := os.Readlink("/proc/" + c.pid(name) + "/exe"); !strings.Contains(program, "/patch/"+want+"-") {
			c.t.Fatalf("%s runs %s: %v", name, program, err)
		}
	}
}

func (c *cluster) pid(name string) string {
	return strings.TrimSpace(readText(c.t, c.path("run/"+name+".pid")))
}

func (c *cluster) installer() string { return c.path("10.1/install/patchinstall") }

func TestTheClassicStepsPatchABusyClusterAndRollItBack(t *testing.T) {
	c := busyCluster(t, "3")
	first, file, judge := c.build(), makePackage(t, "2"), c.keepBusy()
	for _, step := range [][2]string{{"", "2"}, {"-r", first}} {
		out := c.must("/bin/sh", "-ec", `cd $LSF_ENVDIR/../10.1/install/
			badmin hclose all; badmin qinact all; ./patchinstall $0 $1
			lsadmin limrestart all; lsadmin resrestart all; badmin hrestart all; badmin mbdrestart -s; badmin hopen all; badmin qact all`, step[0], file)
		for _, line := range []string{
			"Restart LIM on <master2> ...... done", "Restart RES on <host1> ...... done", "Restart server batch daemon on <host2> ...... done", "MBD restart initiated",
		} {
			if !strings.Contains(out, "\n"+line+"\n") {
				t.Errorf("the steps do not say %q:\n%s", line, out)
			}
		}
		c.expectBuild(step[1])
	}
	judge()
}

func TestRollingPatchesABusyClusterAndRollsItBack(t *testing.T) {
	c := busyCluster(t, "3")
	first, file, judge := c.build(), makePackage(t, "2"), c.keepBusy()
	for _, step := range [][]string{{"2", "--rolling", file}, {first, "--rolling", "-r", file}} {
		out := c.patchinstall(step[1:]...)
		order := regexp.MustCompile(`(?s) 1/8 mbatchd .* 2/8 mbatchd .* 2/8 (\w+) has handed over .* 3/8 mbatchd on (\w+) .* 4/8 lim on .*\[#{20}\] 8/8 lim on .*Every daemon runs`).FindStringSubmatch(out)
		// An election that a busy machine brings about may put the handover elsewhere.
		if leaders := strings.Count(c.must("badmin", "mbdhist"), "began to lead"); leaders <= 2 && (order == nil || order[1] != order[2]) {
			t.Errorf("the steps are:\n%s", out)
		}
		c.expectBuild(step[0])
	}
	judge()
}

// standIn is a daemon of build 2 that gives its version, and otherwise runs a script first. $2 is its host.
func (c *cluster) standIn(name, script string) []draftEdit {
	c.t.Helper()
	stamped := filepath.Join(c.work, name+".real")
	if err := stamp(filepath.Join(bin, name), stamped, "2"); err != nil {
		c.t.Fatal(err)
	}
	return []draftEdit{
		replacing("bin/"+name+".real", readText(c.t, stamped)),
		replacing("bin/"+name, fmt.Sprintf("#!/bin/sh\nreal=$(readlink -f \"$0\").real\ncd %s\n[ $1 = -V ] || { %s; }\nexec \"$real\" \"$@\"\n", c.work, script)),
	}
}

func TestRollingGoesBackByItself(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ masters, daemon, script, cause string }{
		"the only master dies at start":  {"1", daemon.Master, "exit 3", "mbatchd on master1: build 2 did not start"},
		"the last master dies at start":  {"3", daemon.Master, "mkdir one || mkdir two || exit 3", "build 2 did not start"},
		"a lim ends without a word":      {"1", daemon.Lim, "[ $2 != host2 ] || exit 0", "lim on host2: build 2 did not start"},
		"the installer's own lim hangs":  {"1", daemon.Lim, "exec sleep 600", "lim on host1: "},
		"a lim crashes after it started": {"1", daemon.Lim, crashHost1, "lim on host1 has ended"},
	} {
		t.Run(name, func(t *testing.T) {
			c := busyCluster(t, tc.masters)
			first, file, judge := c.build(), makePackage(t, "2", c.standIn(tc.daemon, tc.script)...), c.keepBusy()
			stdout, stderr, code := c.run(c.installer(), "--rolling", file)
			if code == 0 || !strings.Contains(stderr, tc.cause) || !strings.Contains(stderr, "was rolled back to build "+first) {
				t.Fatalf("patchinstall exits %d:\n%s%s", code, stdout, stderr)
			}
			c.expectBuild(first)
			judge()
		})
	}
}

// crashHost1 does so when host2's turn has come.
const crashHost1 = `[ $2 != host2 ] || { pid=$(cat cluster/run/host1/lim.pid); kill -ABRT $pid; while [ -e /proc/$pid ]; do sleep 0.01; done; }`

// A guardian takes SIGKILL for somebody's wish, so only patchinstall is left to start these.
func TestRollingStartsWhatHasDiedOnItsWayBack(t *testing.T) {
	c := startCluster(t, "--hosts", "3", "--set", "BASALT_UNKNOWN_SECONDS=20")
	first := c.build()
	file := makePackage(t, "2", c.standIn(daemon.Lim, "[ $2 != host3 ] || kill -KILL $(cat cluster/run/host[12]/lim.pid)")...)
	c.refuses("was rolled back to build "+first, c.installer(), "--rolling", file)
	c.expectBuild(first)
}

func TestRollingChangesNothingThatItCannotFinish(t *testing.T) {
	c := startCluster(t)
	first, file := c.build(), makePackage(t, "2")
	c.refuses("the res of build 3 has failed", c.installer(), "--rolling", makePackage(t, "3", replacing("bin/res", "#!/bin/sh\nexit 1\n")))
	c.refuses("none to roll back", c.installer(), "--rolling", "-r", first)
	c.kill(daemon.Lim, "master1")
	c.refuses("the master master1 cannot be restarted", c.installer(), "--rolling", file)
	c.must("basalt", "down", "--dir", c.top)
	c.rewrite("conf/lsf.conf", `\z`, "BASALT_RETRY_SECONDS=1\n")
	c.refuses("start the cluster, or leave --rolling out", c.installer(), "--rolling", file)
	c.expect("the build", c.build(), first)
}

func TestRollingResumesAfterItWasKilled(t *testing.T) {
	c := startCluster(t, "--hosts", "3")
	gated := makePackage(t, "2", c.standIn(daemon.Lim, `[ "$*" != "--host host2" ] || { echo >waiting; until [ -e open ]; do sleep 0.01; done; rm open waiting; }`)...)
	killAndResume := func(args ...string) {
		t.Helper()
		cmd := c.command(c.installer(), args...)
		noError(t, cmd.Start())
		c.awaitLine("waiting")
		noError(t, cmd.Process.Kill())
		_ = cmd.Wait() // it has been killed
		if builds := c.builds(); builds["host1/lim"] != "2" || builds["host3/lim"] == "2" {
			t.Fatalf("the builds are %v", builds)
		}
		c.touch("open")
		c.await("host2", func() error { return differs(c.builds()["host2/lim"], "2") })
		if out := c.patchinstall(args...); strings.Contains(out, "host1") || strings.Contains(out, "mbatchd") {
			t.Errorf("it has begun anew:\n%s", out)
		}
		c.expectBuild("2")
	}
	killAndResume("--rolling", gated)
	c.patchinstall("--rolling", makePackage(t, "3"))
	killAndResume("--rolling", "-r", "3")
}

// giveOwnDisk restarts a host's daemons from a copy of the installation, and returns that.
func (c *cluster) giveOwnDisk(host string, daemons ...string) patch.Top {
	c.t.Helper()
	own := patch.Top(filepath.Join(c.work, host+"-disk"))
	noError(c.t, os.Mkdir(own.Path(), 0o755))
	c.must("/bin/cp", "-al", c.path("conf"), c.path("10.1"), c.path("patch"), own.Path())
	noError(c.t, os.RemoveAll(own.Path("patch", "lock")))
	for _, name := range daemons {
		c.kill(name, host)
		c.must("/bin/sh", "-c", `LSF_ENVDIR=$0 $1/$2 --host $3 >>cluster/log/$2.log.$3 2>&1 &`, own.EnvDir(), own.ServerDir(), name, host)
		c.await(name, func() error { return differs(c.builds()[host+"/"+name], c.build()) })
	}
	return own
}

func TestAHostWithItsOwnDiskTakesOnlyWhatItsKeysSigned(t *testing.T) {
	c := startCluster(t, "--hosts", "3")
	disks := []patch.Top{c.giveOwnDisk("master1", daemon.Master, daemon.Lim), c.giveOwnDisk("host2", daemon.Lim)}
	expectEverywhere := func(build string) {
		t.Helper()
		c.expectBuild(build)
		for _, disk := range disks {
			c.expect("the build in "+disk.Path(), sure(disk.Current())(t).Build, build)
		}
	}
	trust := func(host, key string) {
		dir := patch.KeysDir(c.dirs(host))
		noError(t, os.MkdirAll(dir, 0o755), exec.Command("cp", filepath.Join(c.work, key+".pub"), dir).Run())
	}
	c.must("basalt", "keygen", "site")
	c.must("basalt", "keygen", "other")
	trust("master1", "site")
	trust("host2", "other")
	first, signed := c.build(), makePackage(t, "2", signedWith(filepath.Join(c.work, "site")))
	c.refuses("mbatchd on master1: build 3 is not signed", c.installer(), "--rolling", makePackage(t, "3"))
	c.refuses("lim on host2: build 2 is signed by none of the keys", c.installer(), "--rolling", signed)
	expectEverywhere(first)

	// A host that is down is left for later, and its failure then undoes nothing.
	c.must("lsadmin", "limshutdown", "host2")
	if out := c.patchinstall("--rolling", signed); !strings.Contains(out, "once these are back: host2.") {
		t.Errorf("patchinstall says:\n%s", out)
	}
	c.must("/bin/sh", "-c", `LSF_ENVDIR=$0 $1/lim --host host2 --start`, disks[1].EnvDir(), disks[1].ServerDir())
	c.await("host2", func() error { return differs(c.builds()["host2/lim"], first) })
	c.refuses("signed by none of the keys", c.installer(), "--rolling", signed)
	c.expect("the master's build", c.builds()["master1/mbatchd"], "2")
	trust("host2", "site")
	c.patchinstall("--rolling", signed)
	expectEverywhere("2")
	c.must("bsub", "-K", "-m", "host2", "true")

	c.patchinstall("--rolling", "-r", "2")
	expectEverywhere(first)
}
