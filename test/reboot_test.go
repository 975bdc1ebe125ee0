package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/daemon"
)

// rebootingCluster has a reboot program that waits for the file go, updates the driver, and brings the host back with a new lim.
// The files before.HOST and after.HOST add to it.
func rebootingCluster(t *testing.T, flags ...string) *cluster {
	c := startCluster(t, append(flags, "--slots", "2", "--gpus", "H100-80GB:2")...)
	program := c.path("conf/reboot")
	script := fmt.Sprintf(`#!/bin/sh
cd %q; top=%q; basalt=%q
fault() { "$basalt" sim fault --dir "$top" "$BASALT_HOST" "$@"; }
echo "down $BASALT_HOST $BASALT_REBOOT_REASON" >>reboots
until [ -e go ] || [ ! -e reboots ]; do sleep 0.02; done
[ -e "before.$BASALT_HOST" ] && . "./before.$BASALT_HOST"
kill -STOP $PPID
fault 0 install-driver-580-65-cuda-13-0; fault 0 reboot; fault 1 reboot
[ -e "after.$BASALT_HOST" ] && . "./after.$BASALT_HOST"
echo "up $BASALT_HOST" >>reboots
kill -9 $PPID
while grep -qs '^State:.[^Z]' /proc/$PPID/task/*/status; do sleep 0.02; done
exec "$LSF_SERVERDIR/lim" --host "$BASALT_HOST"
`, c.work, c.top, filepath.Join(binDirOf(c.top), "basalt"))
	if err := os.WriteFile(program, []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	c.refuses("set BASALT_REBOOT_PROGRAM", "badmin", "hreboot", "all")
	c.configure("BASALT_REBOOT_PROGRAM=" + program)
	return c
}

func (c *cluster) configure(line string) {
	c.t.Helper()
	c.rewrite("conf/lsf.conf", "^LSF_VERSION=", line+"\nLSF_VERSION=")
	c.must("badmin", "reconfig")
}

func (c *cluster) awaitStages(want string) {
	c.t.Helper()
	c.await("the hosts' stages", func() error {
		return differs(strings.Join(strings.Fields(c.must("bhosts", "-noheader", "-o", "status reboot")), " "), want)
	})
}

func TestADriverUpdateRollsOverTenHosts(t *testing.T) {
	c := rebootingCluster(t, "--masters", "3", "--hosts", "10")
	long := c.submit("-m", "host3", "-gpu", "mig=1/1", untilFinish)
	c.awaitJob(long, "stat", "RUN")
	needy := c.submit("-R", "select[cuda>=12.10 && gpu_driver>=580]", "-gpu", "mig=2/2", "true")
	c.must("bsub", "-K", "-R", "select[cuda==12.4 && gpu_driver>550.9 && gpu_driver<=550.54]", "true")
	c.must("badmin", "hreboot", "-C", "driver; $(580)", "--max", "2", "all")
	c.await("two hosts to go down", func() error { return differs(fmt.Sprint(strings.Count(c.must("bhosts"), "closed_Boot")), "2") })
	c.expect("the job that needs the new CUDA", c.show(needy, "stat"), "PEND")

	c.kill(daemon.Master, c.leader())
	c.touch("go")
	c.awaitJob(needy, "stat", "DONE")
	c.await("only the busy host to be left", func() error {
		list := strings.Split(c.must("badmin", "hreboot"), "\n")
		return differs(fmt.Sprint(len(list), strings.HasPrefix(list[len(list)-1], "host3 "), strings.HasSuffix(list[len(list)-1], "waits for 1 job(s) to end")), "2 true true")
	})
	c.expect("the busy host", strings.Fields(c.must("bhosts", "-noheader", "host3"))[1], "closed_Drain")
	if late := c.submit("-m", "host3", "true"); !strings.Contains(c.must("bjobs", "-p", late), "Closed for a reboot") {
		t.Error(c.must("bjobs", "-p", late))
	}
	c.touch("finish")
	c.must("badmin", "hreboot", "--watch")
	c.expect("the job that was running", c.show(long, "stat exit_code"), "DONE -")
	c.awaitStages(strings.TrimSpace(strings.Repeat("ok - ", 10)))
	c.expect("the drivers", fmt.Sprint(slices.Compact(strings.Fields(c.must("lshosts", "-gpu", "-noheader", "-o", "gpu_driver")))), "[580.65]")

	out, most, downs := 0, 0, 0
	for line := range strings.Lines(c.read("reboots") + "\n") {
		if strings.HasSuffix(line, " driver; $(580)\n") {
			out, most, downs = out+1, max(most, out+1), downs+1
		} else {
			out--
		}
	}
	c.expect("reboots, and the most at once", fmt.Sprint(downs, most), "10 2")
}

func TestAHostThatFailsHaltsTheRollOut(t *testing.T) {
	c := rebootingCluster(t, "--hosts", "4")
	c.write("before.host2", "echo no such package; exit 3", 0o644)
	c.write("after.host3", "fault 1 absent", 0o644)
	c.must("badmin", "hclose", "-C", "mine", "host4")
	c.must("badmin", "hreboot", "host2", "host3", "host4")
	c.awaitStages("ok - closed_Boot rebooting ok queued closed_Adm queued")
	c.refuses("None of those hosts", "badmin", "hreboot", "--cancel", "host2")
	c.touch("go")
	if stdout, _, code := c.run("badmin", "hreboot", "--watch"); code == 0 || !strings.Contains(stdout, "exit status 3; its output is in") {
		t.Errorf("watching ends with %d and %q", code, stdout)
	}
	c.awaitStages("ok - closed_Fail failed ok halted closed_Adm halted")

	c.must("badmin", "hreboot", "--resume")
	c.await("the GPU to be missed", func() error {
		return differs(fmt.Sprint(strings.Contains(c.must("badmin", "hreboot"), "waits for its GPUs, of which 1 of 2 work")), "true")
	})
	c.configure("BASALT_REBOOT_SECONDS=1")
	c.awaitStages("ok - closed_Fail failed closed_Fail failed closed_Adm halted")
	if long := c.must("bhosts", "-l", "host3"); !strings.Contains(long, "REBOOT: failed: it still waited for its GPUs") {
		t.Error(long)
	}
	c.configure("BASALT_REBOOT_SECONDS=600")
	c.must("badmin", "hopen", "host2")
	c.must("badmin", "hreboot", "host3") // its GPU is still missing, and still expected
	c.await("the second try", func() error { return differs(fmt.Sprint(strings.Count(c.read("reboots"), "up host3")), "2") })
	c.await("the GPU to be missed again", func() error {
		return differs(fmt.Sprint(strings.Contains(c.must("badmin", "hreboot"), "waits for its GPUs, of which 1 of 2 work")), "true")
	})
	c.configure("BASALT_REBOOT_SECONDS=1")
	c.awaitStages("ok - ok - closed_Fail failed closed_Adm halted")
	c.configure("BASALT_REBOOT_SECONDS=600")
	c.must("badmin", "hreboot", "--resume", "host4")
	c.awaitStages("ok - ok - closed_Fail failed closed_Adm -")

	busy := c.submit("-m", "host1", untilFinish)
	c.awaitJob(busy, "stat", "RUN")
	c.must("badmin", "hreboot", "host1")
	c.awaitStages("closed_Drain draining ok - closed_Fail failed closed_Adm -")
	c.expect("cancelling", c.must("badmin", "hreboot", "--cancel"), "Reboot <host1> ...... cancelled")
	c.must("bsub", "-K", "-m", "host1", "true")
	if trail := c.must("badmin", "hhist", "host4"); !strings.Contains(trail, "came back from its reboot") {
		t.Error(trail)
	}
}

func TestAMasterRebootsOnlyWhileTheOthersAnswer(t *testing.T) {
	c := rebootingCluster(t, "--masters", "3")
	c.signal(syscall.SIGKILL, "master3/mbatchd")
	c.must("badmin", "hreboot", "--max", "3", "master1", "master2")
	stages := func(want string) {
		c.await("the masters' stages", func() error {
			return differs(strings.Join(strings.Fields(c.must("bhosts", "-noheader", "-o", "reboot", "master1", "master2")), " "), want)
		})
	}
	stages("draining queued")
	if list := c.must("badmin", "hreboot"); !strings.Contains(list, "waits for the other masters") {
		t.Error(list)
	}
	c.up()
	stages("rebooting queued")
	c.write("before.master1", "exit 1", 0o644)
	c.touch("go")
	stages("failed halted")
	c.must("badmin", "hreboot", "--cancel")
	stages("- -")
}
