package test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"basalt/pkg/codec"
	"basalt/pkg/launch"
)

var everyDaemon = []string{"master1/mbatchd", "master2/mbatchd", "master3/mbatchd", "master1/lim", "master2/lim", "master3/lim", "host1/lim"}

func TestAJobOutlivesEveryDaemon(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--gpus", "A100-80GB:2")
	id := c.submit("-gpu", "num=2:mig=4/4", "echo $$ >>runs; "+untilFinish+"; exit 42")
	pid := c.awaitLine("runs")
	c.awaitJob(id, "stat", "RUN")
	devices := uuidsOf(c.hardware())
	for _, victims := range [][]string{{c.leader() + "/mbatchd"}, {"host1/lim"}, everyDaemon} {
		c.signal(syscall.SIGKILL, victims...)
		c.up()
		c.expect(fmt.Sprint("the job after killing ", victims), c.show(id, "stat"), "RUN")
		c.expect("its devices", uuidsOf(c.hardware()), devices)
		if !running(pid) {
			t.Fatalf("killing %v ended the job", victims)
		}
	}
	c.touch("finish")
	c.awaitJob(id, "stat exit_code", "EXIT 42")
	c.expect("its runs", c.awaitLine("runs"), pid)
	c.expect("the layout at rest", shapeOf(c.hardware()), "")
}

func TestAnEndingWaitsOnDiskForTheDaemons(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--gpus", "H100-80GB:1")
	id := c.submit("-gpu", "mig=3/3", "echo $PPID >res; "+untilFinish+"; exit 7")
	res := c.awaitLine("res")
	c.signal(syscall.SIGKILL, everyDaemon...)
	c.touch("finish")
	c.await("res to end, as it does once idle and without a lim", func() error { return differs(fmt.Sprint(running(res)), "false") })
	c.up()
	c.awaitJob(id, "stat exit_code", "EXIT 7")
	c.expect("the layout at rest", shapeOf(c.hardware()), "")
}

// Submissions are in flight at each kill, so some replies are lost after their commit.
func TestEverySubmissionRunsOnceThroughFailovers(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--slots", "16", "--set", "BASALT_SNAPSHOT_ENTRIES=32")
	var mu sync.Mutex
	var acknowledged []string
	var users sync.WaitGroup
	stop := make(chan struct{})
	count := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(acknowledged)
	}
	for range 3 {
		users.Go(func() {
			for {
				select {
				case <-stop:
					return
				default:
				}
				stdout, stderr, code := c.run("bsub", "-o", "/dev/null", "echo $LSB_JOBID >>runs")
				if code != 0 {
					t.Errorf("bsub exited %d: %s", code, stderr)
					return
				}
				mu.Lock()
				acknowledged = append(acknowledged, submittedJob.FindStringSubmatch(stdout)[1])
				mu.Unlock()
			}
		})
	}
	finish := sync.OnceFunc(func() {
		close(stop)
		users.Wait()
	})
	defer finish()
	for round := range 6 {
		goal := count() + 25
		c.await("submissions", func() error { return differs(fmt.Sprint(count() >= goal), "true") })
		c.signal(syscall.SIGKILL, [][]string{{c.leader() + "/mbatchd"}, {"host1/lim"}, everyDaemon}[round%3]...)
		c.up()
	}
	finish()
	c.await("the jobs to end", func() error { return differs(c.must("bjobs"), "") })
	sorted := func(ids []string) string { return strings.Join(slices.Sorted(slices.Values(ids)), " ") }
	c.expect("the runs", sorted(strings.Fields(c.awaitLine("runs"))), sorted(acknowledged))
	c.expect("the jobs' ends", c.must("bjobs", "-a", "-noheader", "-o", "stat")+"\n", strings.Repeat("DONE\n", len(acknowledged)))
}

func TestAMasterThatFellBehindLeadsFromASnapshot(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--set", "BASALT_SNAPSHOT_ENTRIES=4")
	first := c.leader()
	others := slices.DeleteFunc([]string{"master1", "master2", "master3"}, func(name string) bool { return name == first })
	late, witness := others[0], others[1]
	c.signal(syscall.SIGKILL, late+"/mbatchd")
	for range 60 {
		c.submit("-H", "true")
	}
	c.up()
	// Only with the late master is there a quorum for the next job, so only it can lead once the first has lost its log.
	c.signal(syscall.SIGKILL, witness+"/mbatchd")
	c.awaitGone(witness, "mbatchd")
	last := c.submit("-H", "true")
	c.must("basalt", "down", "--dir", c.top)
	if snapshots, _ := filepath.Glob(c.path("work/" + late + "/raft/snapshots/*/state.bin")); len(snapshots) == 0 {
		t.Fatal("the late master has no snapshot")
	}
	if err := os.RemoveAll(c.path("work/" + first + "/raft")); err != nil {
		t.Fatal(err)
	}
	c.up()
	c.expect("the leader", c.leader(), late)
	c.expect("the last job", last, "61")
	c.expect("the jobs", c.must("bjobs", "-noheader", "-o", "stat")+"\n", strings.Repeat("PSUSP\n", 61))
}

func TestAHungLeaderIsReplaced(t *testing.T) {
	c := startCluster(t, "--masters", "3")
	hung := c.leader()
	c.signal(syscall.SIGSTOP, hung+"/mbatchd")
	defer c.signal(syscall.SIGCONT, hung+"/mbatchd")
	c.must("bsub", "-K", "echo ran >>runs")
	if c.leader() == hung {
		t.Fatalf("%s still leads", hung)
	}
	c.expect("the runs", c.awaitLine("runs"), "ran")
}

func TestAnOutageIsNeverAnEmptyList(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--set", "BASALT_RETRY_SECONDS=2")
	c.submit("-H", "true")
	leader := c.leader()
	for _, name := range []string{"master1", "master2", "master3"} {
		if name != leader {
			c.signal(syscall.SIGKILL, name+"/mbatchd")
			c.awaitGone(name, "mbatchd")
		}
	}
	for _, args := range [][]string{{"bjobs"}, {"bjobs", "1"}, {"bsub", "true"}} {
		stdout, stderr, code := c.run(args[0], args[1:]...)
		if code != 255 || stdout != "" || !strings.HasPrefix(stderr, "Cannot connect to LSF: ") {
			t.Errorf("%v without a quorum: exit %d, stdout %q, stderr %q", args, code, stdout, stderr)
		}
	}
}

func TestAJobWhoseResIsKilledIsClearedAway(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1")
	id := c.submit("-gpu", "mig=2/2", "setsid sleep 600 & echo $PPID $$ $! >pids; wait")
	pids := strings.Fields(c.awaitLine("pids"))
	res, _ := strconv.Atoi(pids[0])
	if err := syscall.Kill(res, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	c.awaitJob(id, "stat exit_reason", "EXIT TERM_EXTERNAL_SIGNAL: job killed because its res was killed")
	if running(pids[1]) || running(pids[2]) {
		t.Errorf("the job has ended, and one of its processes %v runs", pids[1:])
	}
	c.expect("the layout at rest", shapeOf(c.hardware()), "")
}

func TestAGPUThatComesBackIsClearedUpByALaterLim(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1", "--gpus", "A30:1:whole", "--slots", "2")
	ids := []string{c.submit("-gpu", "mig=4/4", untilFinish), c.submit("-gpu", "mode=exclusive_process", untilFinish)}
	each := func(state, fault string) {
		for gpu, id := range ids {
			c.awaitJob(id, "stat", state)
			c.must("basalt", "sim", "fault", "--dir", c.top, "host1", strconv.Itoa(gpu), fault)
		}
	}
	each("RUN", "lost")
	each("EXIT", "lost")
	c.signal(syscall.SIGKILL, "host1/lim")
	c.up()
	each("EXIT", "clear")
	c.await("the clear-up", func() error {
		return differs(shapeOf(c.hardware())+c.must("lsload", "-gpuload", "-noheader", "-o", "gpu_mode"), "0.0\n0.0")
	})
}

// The journal is given another boot's ID, as a reboot would leave it.
func TestAJobIsNotRunAgainAfterAReboot(t *testing.T) {
	c := startCluster(t)
	id := c.submit("echo $PPID $$ >>pids; exec sleep 600")
	pids := c.awaitLine("pids")
	c.signal(syscall.SIGKILL, "host1/lim")
	c.awaitGone("host1", "lim")
	for _, pid := range strings.Fields(pids) {
		n, _ := strconv.Atoi(pid)
		_ = syscall.Kill(n, syscall.SIGKILL)
		c.await("a process to end", func() error { return differs(fmt.Sprint(running(pid)), "false") })
	}
	journal, err := os.OpenFile(c.path("work/host1/spool/1.1.journal"), os.O_APPEND|os.O_WRONLY, 0)
	if err == nil {
		err = errors.Join(codec.Write(journal, launch.Journal{Order: &launch.Order{Boot: "earlier"}}), journal.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	c.up()
	c.awaitJob(id, "stat exit_reason", "EXIT TERM_ZOMBIE: job lost when its host restarted")
	c.expect("its runs", c.awaitLine("pids"), pids)
}
