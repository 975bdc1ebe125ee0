package test

import (
	"archive/zip"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"basalt/pkg/codec"
	"basalt/pkg/daemon"
)

var newFixture = flag.String("fixture", "", "write testdata/formats/`NAME` from this build")

// TestWriteAFixture records what this build stores. Run it as root, once for each new format:
//
//	go test ./test -run WriteAFixture -fixture 3
func TestWriteAFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("-fixture NAME asks for it")
	}
	needRoot(t, "to act as other users")
	to, dir := filepath.Join(fixtures, *newFixture), t.TempDir()
	noError(t, os.Mkdir(to, 0o755)) // what a release has written is never written again
	if !t.Run("cluster", func(t *testing.T) { storeACluster(t, dir) }) {
		noError(t, os.Remove(to))
		return
	}
	noError(t, os.Mkdir(filepath.Join(dir, "specimens"), 0o755))
	for name, value := range specimens() {
		fill(reflect.ValueOf(value).Elem(), new(int64))
		noError(t, os.WriteFile(filepath.Join(dir, "specimens", name), codec.Marshal(value), 0o644))
	}
	scratch := t.TempDir()
	copyTree(t, os.DirFS(dir), scratch)
	noError(t, os.WriteFile(filepath.Join(dir, "facts"), []byte(strings.Join(factsOf(t, scratch), "\n")), 0o644))
	zipTree(t, dir, filepath.Join(to, "stored.zip"))
	t.Run("answers", func(t *testing.T) {
		c := clusterOf(t, *newFixture)
		noError(t, os.WriteFile(filepath.Join(to, "answers"), []byte(c.answers()), 0o644))
	})
}

// disguise gives this goroutine and its children mounts of their own, so that a fixture
// names none of the machine's directories, cgroups and boots.
func disguise(t *testing.T) (work string) {
	runtime.LockOSThread() // the thread ends with the goroutine
	noError(t, syscall.Unshare(syscall.CLONE_NEWNS))
	noError(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	noError(t, syscall.Mount("", "/srv", "tmpfs", 0, "mode=755"), syscall.Mount("", "/sys/fs/cgroup", "tmpfs", 0, ""))
	work = "/srv/basalt-fixture"
	noError(t, os.Mkdir(work, 0o755), os.Chmod(work, 0o777|os.ModeSticky), os.WriteFile("/srv/boot", []byte("an-earlier-boot\n"), 0o644))
	noError(t, syscall.Mount("/srv/boot", "/proc/sys/kernel/random/boot_id", "", syscall.MS_BIND, ""))
	return work
}

func (c *cluster) edit(pattern string, change func(string) string) {
	c.t.Helper()
	name := sure(filepath.Glob(c.path(pattern)))(c.t)[0]
	noError(c.t, os.WriteFile(name, []byte(change(string(sure(os.ReadFile(name))(c.t)))), 0o644))
}

func (c *cluster) crash(host, name string) {
	c.t.Helper()
	c.signal(syscall.SIGKILL, host+"/"+name)
	c.awaitGone(host, name)
}

// storeACluster leaves in dir what a power cut would leave of a busy cluster.
func storeACluster(t *testing.T, dir string) {
	site := sure(filepath.Abs(filepath.Join(fixtures, "site")))(t)
	work := disguise(t)
	c := &cluster{t: t, work: work, top: filepath.Join(work, "cluster")}
	c.up(slices.Concat(fixtureFlags, []string{"--conf", site, "--set", "BASALT_REBOOT_PROGRAM=/bin/false"})...)
	defer c.must("basalt", "down", "--dir", c.top)
	defer c.touch("finish")
	c.edit("conf/lsf.cluster.*", func(s string) string { return s + string(sure(os.ReadFile(site+"/resource-map"))(t)) })
	c.must("badmin", "reconfig")

	c.must("bsub", "-K", "-J", "forgotten", "true")
	c.awaitJob(c.as("nobody").submit("-J", "forgotten[1-2]", "exit $LSB_JOBINDEX"), "exit_code", "1\n2")
	c.await("the jobs to leave the state", func() error { return differs(c.must("bjobs", "-a", "-u", "all"), "") })
	c.edit("conf/lsbatch/*/configdir/lsb.params", func(s string) string { return strings.Replace(s, "PERIOD = 1", "PERIOD = 1000000000", 1) })
	c.must("badmin", "reconfig")

	c.doEverything("host1")
	c.must("badmin", "gpu", "close", "-C", "new fan", "host3:1")
	for _, entries := range []string{"32", "1000000"} { // the first makes a snapshot, and the second keeps the log that follows
		c.edit("conf/lsf.conf", func(s string) string { return s + "BASALT_SNAPSHOT_ENTRIES=" + entries + "\n" })
		c.crash("master1", daemon.Master)
		c.up()
		c.await("a snapshot", func() error {
			found, _ := filepath.Glob(c.path("work/master1/raft/snapshots/*[0-9]/state.bin"))
			return differs(fmt.Sprint(len(found) > 0), "true")
		})
	}
	c.doEverything("host2")
	c.must("badmin", "gpu", "close", "-C", "too hot", "host3:0")
	c.must("badmin", "reconfig")

	late := c.submit("-J", "late", "-m", "host1", "echo $PPID >res; until [ -e leave ]; do sleep 0.02; done; exit 42")
	res := c.awaitLine("res")
	c.awaitJob(late, "stat", "RUN")
	c.must("badmin", "qinact", "all") // so that nothing starts when the fixture is opened
	c.awaitAccounts()
	c.storeBackup(dir)
	c.crash("master1", daemon.Master)
	for _, host := range fixtureHosts {
		c.crash(host, daemon.Lim)
	}
	c.touch("leave")
	c.await("an ending that only the spool knows", func() error { return differs(fmt.Sprint(running(res)), "false") })
	copyTree(t, os.DirFS(c.path("work")), filepath.Join(dir, "work"), "keys", "users", "simulated-gpus")
	noError(t, os.Rename(sure(filepath.Glob(filepath.Join(dir, "work/*/logdir")))(t)[0], filepath.Join(dir, "logdir")))
	noError(t, os.Remove(sure(filepath.Glob(filepath.Join(dir, "work/local-*")))(t)[0]))
}

// storeBackup leaves in dir the members of a backup, less the authority's key, and a list of its jobs.
func (c *cluster) storeBackup(dir string) {
	t, members := c.t, filepath.Join(dir, "backup")
	c.must("basalt", "backup", "saved")
	archive := sure(zip.OpenReader(filepath.Join(c.work, "saved")))(t)
	defer archive.Close()
	copyTree(t, archive, members)
	setAuthority(t, members, nil)
	noError(t, os.WriteFile(filepath.Join(dir, "backup-jobs"), []byte(c.everyJob()), 0o644))
}

// doEverything leaves jobs in every state, on one host where they run.
func (c *cluster) doEverything(host string) {
	nobody, other := c.as("nobody"), c.as("daemon")
	reach := func(as *cluster, status string, args ...string) string {
		id := as.submit(append([]string{"-m", host}, args...)...)
		c.awaitJob(id, "stat", status)
		return id
	}
	c.must("badmin", "qopen", "night")
	c.must("badmin", "hopen", "host3")

	done := reach(nobody, "DONE", "-J", "prepare", "-P", "vision", "-G", "lab", "-g", "/a/b", "-Jd", "the first step", "-gpu", "mig=1/1", "-E", "true", "-Ep", "false", "true")
	reach(other, "EXIT", "-Q", "EXCLUDE(9) 7", "[ -n \"$LSB_RESTART\" ] && exit 3; exit 7")
	reach(c, "EXIT", "-W", "0.001", "sleep 600")
	c.must("brequeue", "-d", reach(c, "DONE", "-J", "revived", "true"))
	c.await("the revived job", func() error { return differs(c.must("bjobs", "-J", "revived"), "") })
	c.must("bkill", "-C", "not needed", c.submit("-H", "-J", "killed[1-3]", "true"))

	busy := reach(nobody, "RUN", "-app", "solve", "-P", "vision", "-n", "2", "-R", "select[mem>1 && rack!='c'] order[-slots] rusage[mem=10] span[hosts=1]",
		"-gpu", "num=2:mig=2/1", "-W", "600", "-We", "5", "-wa", "URG", "-wt", "1", "-M", "1GB", "-oo", "out.%J", "-e", "err/", "-r", untilFinish)
	c.must("bpost", "-d", "half way", busy)
	c.must("bmod", "-W", "700", busy)
	c.must("bkill", "-s", "URG", busy)
	reach(other, "RUN", "-gpu", "num=1:mode=exclusive_process:mps=yes", untilFinish)
	stopped := reach(other, "RUN", "-R", "affinity[core(1)]", untilFinish)
	c.must("bstop", stopped)
	c.must("brequeue", "-H", reach(c, "RUN", "-J", "requeued", "exec sleep 600"))
	c.awaitJob(c.submit("-n", "2", "-m", "host1 host2", "-R", "span[ptile=1]", untilFinish), "stat", "RUN")
	array := nobody.submit("-m", host, "-J", "sweep[1-9:2,20-34]%2", "[ $LSB_JOBINDEX -le 3 ] || "+untilFinish)
	c.awaitJob(array+"[5,7]", "stat", "RUN\nRUN")
	c.must("bkill", array+"[30-32]")
	c.must("bstop", array+"[21]")

	if host == "host1" {
		victim := c.submit("-q", "low", "-m", "host3", "-n", "20", untilFinish)
		c.awaitJob(victim, "stat", "RUN")
		c.awaitJob(other.submit("-q", "high", "-m", "host3", "-n", "6", untilFinish), "stat", "RUN")
		c.awaitJob(victim, "stat", "SSUSP")
	}

	noError(c.t, os.WriteFile(filepath.Join(c.work, "job.sh"), []byte("#!/bin/sh\n#BSUB -H -J script\necho \"$1 $GREETING on "+host+"\"\n"), 0o755))
	c.must("/usr/bin/env", "GREETING=caf\xe9", "bsub", "-q", "high", "-m", "host1", "job.sh", "stored")
	waiting := nobody.submit("-w", fmt.Sprintf("done(%s) && (numrun(%s, > 5) || !exit(%s, > 1) && ended(%[3]s))", done, array, busy), "true")
	other.submit("-J", "pair[1-2]", "-b", "2199:1:1:0:0", "-t", "2199:2:1:0:0", "-sp", "70", "-cwd", "/tmp", "-i", "in", "-L", "/bin/sh", "true")
	c.submit("-H", "-q", "night", "-R", "1*{select[fast]} + 2*{rusage[solver=1] same[rack]}", "-n", "3", "true")
	c.submit("-H", "-x", "-n", "2,4", "-m", "host1+2 host2!", "-R", "{rusage[mem=1GB/task]} || {span[block=2]}", "true")
	c.submit("-gpu", "num=1:gmodel=A30:gmem=10G", "true")
	noError(c.t, os.WriteFile(filepath.Join(c.work, "waits.sh"), []byte("#BSUB -J waits -o out.%J -e err.%J -n 99 -W 5\ntrue\n"), 0o755))
	noError(c.t, os.WriteFile(filepath.Join(c.work, "pack"), []byte(strings.Repeat("waits.sh an argument\n", 16)), 0o644))
	other.must("bsub", "-pack", "pack") // a batch, and enough jobs that some are stored packed
	moved := nobody.submit("-H", "-J", "before", "true")
	nobody.must("bmod", "-J", "after", "-c", "10", moved)
	c.must("bswitch", "low", moved)
	nobody.must("btop", waiting)
	row := "retired-" + host + " ! ! 0\nEnd Host"
	c.edit("conf/lsf.cluster.*", func(s string) string { return strings.Replace(s, "End Host", row, 1) })
	c.must("badmin", "reconfig")
	c.must("badmin", "revoke", "-C", "its disk is gone", "retired-"+host)
	c.edit("conf/lsf.cluster.*", func(s string) string { return strings.Replace(s, row, "End Host", 1) })
	c.must("badmin", "reconfig")
	c.must(filepath.Join(binDirOf(c.top), "compat/sbatch"), "-H", "--array=0-2", "-o", "slurm-%A_%a.out", "--wrap", "true")
	nobody.must("basalt", "web", "token")
	c.must("badmin", "hreboot", "-C", "a new driver", "master1")
	c.awaitShown("^failed", "bhosts", "-noheader", "-o", "reboot", "master1")
	c.must("badmin", "qclose", "night")
	c.must("badmin", "hclose", "-C", "repair "+strconv.Quote(host), "host3")
}
