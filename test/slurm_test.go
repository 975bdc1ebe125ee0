package test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// compatCluster has the queues given, of which the first is the default.
func compatCluster(t *testing.T, queues string, flags ...string) *cluster {
	t.Helper()
	c := newCluster(t)
	first := strings.Fields(queues[strings.Index(queues, "=")+1:])[0]
	for name, content := range map[string]string{"lsb.queues": queues, "lsb.params": "Begin Parameters\nDEFAULT_QUEUE = " + first + "\nEnd Parameters\n"} {
		if err := os.WriteFile(filepath.Join(c.work, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	c.up(append(flags, "--conf", c.work)...)
	return c
}

func (c *cluster) compat(name string) string { return filepath.Join(binDirOf(c.top), "compat", name) }

func TestASessionReadsAsItDoesOnSlurm(t *testing.T) {
	c := compatCluster(t, "Begin Queue\nQUEUE_NAME = bench\nEnd Queue\nBegin Queue\nQUEUE_NAME = volta\nRUNLIMIT = 48:00\nEnd Queue\n", "--slots", "8")
	script, _ := filepath.Abs("testdata/slurm/session.sh")
	got := strings.Split(c.must("/bin/sh", "-c", `test -x "$0/sbatch" && mkdir session && cd session && PATH=$0:$PATH exec sh "$1"`, c.compat(""), script), "$ ")
	want := strings.Split(strings.TrimSpace(readText(t, "testdata/slurm/session.out")), "$ ")
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("Basalt:\n%s\nSlurm:\n%s", got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Errorf("the session has %d commands, and %d on Slurm", len(got), len(want))
	}
}

const gpuQueues = "Begin Queue\nQUEUE_NAME = normal\nEnd Queue\nBegin Queue\nQUEUE_NAME = volta\nHOSTS = host2\nEnd Queue\n"

func TestSrunGivesAShellOnOneGPU(t *testing.T) {
	c := compatCluster(t, gpuQueues, "--hosts", "2", "--gpus", "A100-80GB:2:whole")
	term := c.onTerminal(c.compat("srun"), "-p", "volta", "--gres=gpu:1", "--export=ALL,PS1=ready>", "--pty", "sh", "-i")
	term.answer("", "ready>")
	term.answer("echo $SLURMD_NODENAME has $(echo $CUDA_VISIBLE_DEVICES | tr , ' ' | wc -w) at $(stty size)\n", "host2 has 1 at 30 100")
	term.answer("sh -c 'trap \"echo caught $((1+1)); exit\" INT; echo sleeping $((1+1)); while :; do sleep 0.02; done'\n", "sleeping 2")
	term.answer("\x03", "caught 2")

	// A second terminal joins the job as a step.
	step := c.onTerminal(c.compat("srun"), "--jobid", "1", "--overlap", "--pty", "sh")
	step.answer("echo job $SLURM_JOB_ID has $SLURM_GPUS_ON_NODE at $(stty size); exit 5\n", "job 1 has 1 at 30 100")
	step.expectExit("5")

	term.answer("exit 7\n", "")
	term.expectExit("7")
}

func TestCtrlCEndsAnSrun(t *testing.T) {
	c := compatCluster(t, gpuQueues, "--hosts", "2", "--slots", "1")
	running := c.onTerminal(c.compat("srun"), "-n2", "-l", "sh", "-c", "echo started; exec sleep 600")
	running.answer("", "0: started")
	running.answer("", "1: started")
	pending := c.onTerminal(c.compat("srun"), "true")
	pending.answer("", "srun: job 2 queued and waiting for resources")
	if err := pending.cmd.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	pending.expectExit("1")
	c.awaitJob("2", "stat", "EXIT")
	running.answer("\x03", "")
	running.expectExit("130")
}

func TestQsubGivesAShellInTheHomeDirectory(t *testing.T) {
	c := compatCluster(t, gpuQueues, "--hosts", "2", "--gpus", "A100-80GB:2:whole")
	term := c.onTerminal(c.compat("qsub"), "-I", "-q", "volta", "-l", "nodes=1:gpus=2")
	term.answer("", " ready")
	term.answer("echo $PBS_ENVIRONMENT with $CUDA_VISIBLE_DEVICES from $PBS_O_WORKDIR\n", "PBS_INTERACTIVE with 0,1 from "+c.work)
	term.answer("exit 3\n", " completed")
	term.expectExit("0")
}
