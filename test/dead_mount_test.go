package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// killMount covers a directory with a file system whose server never answers.
func (c *cluster) killMount(name string) {
	c.t.Helper()
	dir := filepath.Join(c.work, name)
	server, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err == nil {
		err = syscall.Mount("dead", dir, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", server.Fd()))
	}
	if err != nil {
		c.t.Skip("needs root with the right to mount FUSE: ", err)
	}
	c.t.Cleanup(func() {
		server.Close()
		c.succeeds(syscall.Unmount(dir, syscall.MNT_DETACH))
	})
}

// killAll kills jobs once they have reached their host, and wants their states.
func (c *cluster) killAll(want map[string]string) {
	c.t.Helper()
	for id := range want {
		c.awaitShown(".sock", "/bin/sh", "-c", "ls "+c.path("work/host1/spool")+"/"+id+".*; true")
		c.must("bkill", id)
	}
	for id, state := range want {
		c.awaitJob(id, "stat exit_code", state)
	}
	c.must("bsub", "-K", "true")
}

func TestAJobOnADeadMountCanBeKilled(t *testing.T) {
	needRoot(t, "to mount a file system")
	c := startCluster(t, "--slots", "8")
	c.sh("mkdir dead; cp /bin/sh dead/sh")
	const waits = "echo $$ >../started.$LSB_JOBID; until [ -e ../finish ]; do sleep 0.02; done; "
	waitsOutside := "cd " + c.work + "/cluster; " + waits
	after := c.submit("-cwd", "dead", "-Ep", "true", waitsOutside+"exit 3")
	stuck := c.submit(waitsOutside + "cat ../dead/file; sleep 600")
	pid := c.awaitLine("started." + after)
	c.awaitLine("started." + stuck)
	c.killMount("dead")
	c.touch("finish")
	c.await("the command to end", func() error { return differs(fmt.Sprint(running(pid)), "false") })
	c.write("script", "#!"+c.work+"/dead/sh\n", 0o644)
	c.sh("bsub -i dead/in true; bsub -o dead/out true; bsub -e dead/err true; bsub -cwd dead true; bsub -outdir dead/x true; bsub <script")
	c.killAll(map[string]string{
		after: "EXIT 3", stuck: "EXIT 130", "3": "EXIT -", "4": "EXIT -", "5": "EXIT -", "6": "EXIT -", "7": "EXIT -", "8": "EXIT -",
	})
}

// A call on a frozen file system outlasts even the end of its process.
func TestAJobOnAFrozenFileSystemCanBeKilled(t *testing.T) {
	needRoot(t, "to mount a file system")
	c := startCluster(t, "--slots", "2")
	mount := exec.Command("/bin/sh", "-c", "truncate -s 16m image && mkfs.ext4 -q image && mkdir ice && mount -o loop image ice")
	mount.Dir = c.work
	if out, err := mount.CombinedOutput(); err != nil {
		t.Skipf("needs mkfs.ext4 and a loop device: %v: %s", err, out)
	}
	t.Cleanup(func() { c.succeeds(syscall.Unmount(filepath.Join(c.work, "ice"), syscall.MNT_DETACH)) })
	reporting := c.submit("-o", "ice/report", "echo $$ >started; "+untilFinish+"; exit 3")
	pid := c.awaitLine("started")
	c.sh("PATH=$PATH:/sbin fsfreeze -f ice")
	t.Cleanup(func() { c.sh("PATH=$PATH:/sbin fsfreeze -u ice") })
	c.touch("finish")
	c.await("the command to end", func() error { return differs(fmt.Sprint(running(pid)), "false") })
	opening := c.submit("-o", "ice/out", "true")
	c.killAll(map[string]string{reporting: "EXIT 3", opening: "EXIT -"})
}

func TestBkillEndsAPostExecCommandThatHangs(t *testing.T) {
	c := newCluster(t)
	c.sh("mkdir site; printf 'Begin Parameters\\nJOB_TERMINATE_INTERVAL = 1\\nEnd Parameters\\n' >site/lsb.params")
	c.up("--conf", "site")
	id := c.submit("-Ep", "echo >started; sleep 600", "exit 3")
	c.awaitLine("started")
	c.killAll(map[string]string{id: "EXIT 3"})
}
