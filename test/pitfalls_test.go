package test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
)

// wire carries host1's connections to the only master.
type wire struct {
	mu    sync.Mutex
	state wireState
	conns []net.Conn
}

type wireState int

const (
	wireWhole wireState = iota
	wireDeaf            // nothing from the master arrives
	wireCut
)

// tapWire restarts host1's lim with an lsf.conf of its own, which has another address for the master.
func (c *cluster) tapWire() *wire {
	c.t.Helper()
	settings, readErr := os.ReadFile(c.path("conf/lsf.conf"))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err := cmp.Or(readErr, err); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { listener.Close() })
	w, master := &wire{}, regexp.MustCompile(`master1=([\d.:]+)`).FindSubmatch(settings)[1]
	go func() {
		for host, err := listener.Accept(); err == nil; host, err = listener.Accept() {
			go w.carry(host, string(master))
		}
	}()
	c.signal(syscall.SIGKILL, "host1/lim")
	c.awaitGone("host1", daemon.Lim)
	own := bytes.Replace(settings, master, []byte(listener.Addr().String()), 1)
	if err := errors.Join(os.Mkdir(c.work+"/tapped", 0o755), os.WriteFile(c.work+"/tapped/lsf.conf", own, 0o644)); err != nil {
		c.t.Fatal(err)
	}
	c.must("/bin/sh", "-c", `LSF_ENVDIR=$PWD/tapped cluster/10.1/*/etc/lim --host host1 >>cluster/log/lim.log.host1 2>&1 &`)
	c.must("lsid")
	return w
}

func (w *wire) carry(host net.Conn, address string) {
	defer host.Close()
	master, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer master.Close()
	w.mu.Lock()
	state := w.state
	w.conns = append(w.conns, host, master)
	w.mu.Unlock()
	if state == wireCut {
		return
	}
	go func() {
		_, _ = io.Copy(master, host) // either end may go
		master.Close()
	}()
	for buffer := make([]byte, 32<<10); err == nil; {
		var n int
		n, err = master.Read(buffer)
		w.mu.Lock()
		deaf := w.state == wireDeaf
		w.mu.Unlock()
		if !deaf && err == nil {
			_, err = host.Write(buffer[:n])
		}
	}
}

// set ends the connections, unless they are only to go deaf.
func (w *wire) set(state wireState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state = state; state != wireDeaf {
		for _, conn := range w.conns {
			conn.Close()
		}
		w.conns = nil
	}
}

// besideMaster asks without host1.
func (c *cluster) besideMaster() *client.Client {
	return &client.Client{RunDir: c.dirs("master1").Run, Patience: patience}
}

// awaitFirstJob returns job 1 once the master shows it in one of some states.
func (c *cluster) awaitFirstJob(states ...job.Status) (j *job.Job) {
	c.t.Helper()
	c.await(fmt.Sprint("job 1 to be ", states), func() error {
		list, err := c.besideMaster().Jobs(c.t.Context(), api.JobQuery{Filter: api.Filter{Targets: []job.Target{{ID: 1}}}})
		for _, info := range list.Jobs {
			if j = info.Job; slices.Contains(states, info.Status) {
				return nil
			}
			err = fmt.Errorf("it is %s", info.Status)
		}
		return cmp.Or(err, errors.New("there is none"))
	})
	return j
}

func TestASubmissionWhoseReplyIsLostRunsOnce(t *testing.T) {
	for name, mishap := range map[string]func(*cluster, *wire){
		"the link breaks": func(_ *cluster, w *wire) { w.set(wireWhole) },
		"the master is killed": func(c *cluster, w *wire) {
			c.signal(syscall.SIGKILL, "master1/mbatchd")
			c.awaitGone("master1", daemon.Master)
			w.set(wireWhole)
			c.up()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t)
			w := c.tapWire()
			w.set(wireDeaf)
			const line = "echo x >>once.txt"
			said := make(chan string, 1)
			go func() {
				stdout, _, code := c.run("bsub", line)
				said <- fmt.Sprint(code, " ", stdout)
			}()
			c.awaitFirstJob(job.Pending, job.Running)
			if len(said) > 0 {
				t.Fatalf("bsub says %q, though no reply can have come", <-said)
			}
			mishap(c, w)
			c.expect("bsub", <-said, "0 Job <1> is submitted to default queue <normal>.\n")
			c.awaitJob("1", "stat", "DONE")
			c.expect("the jobs", c.must("bjobs", "-a", "-noheader", "-o", "jobid"), "1")
			c.expect("the runs", c.awaitLine("once.txt"), "x")

			c.expect("the same call again", c.submit(line), "2")
			c.awaitJob("2", "stat", "DONE")
			c.expect("the runs of both", c.awaitLine("once.txt"), "x\nx")
		})
	}
}

func TestBsubThatGivesUpSaysWhatItDoesNotKnow(t *testing.T) {
	c := startCluster(t)
	w := c.tapWire()
	w.set(wireDeaf)
	bsub := c.command("bsub", "true")
	bsub.Env = append(bsub.Env, "BASALT_RETRY_SECONDS=3")
	const advice = "The job may have been submitted; look for it with bjobs -a before you submit it again.\n"
	if said, _ := bsub.CombinedOutput(); bsub.ProcessState.ExitCode() != 255 || !bytes.HasSuffix(said, []byte(advice)) {
		t.Errorf("bsub exits %d, and says %q", bsub.ProcessState.ExitCode(), said)
	}
}

func TestCommandsWaitOutAnOutageWithTheirOutputClean(t *testing.T) {
	c := startCluster(t)
	c.submit("-H", "true")
	c.signal(syscall.SIGKILL, "master1/mbatchd")
	c.awaitGone("master1", daemon.Master)
	wants := map[string]string{"bsub -H true": "Job <2> is submitted to default queue <normal>.", "bjobs -noheader -o stat 1": "PSUSP"}
	var commands sync.WaitGroup
	defer commands.Wait()
	for line, want := range wants {
		commands.Go(func() {
			stdout, _, code := c.run("/bin/sh", "-c", line+" 2>"+strings.Fields(line)[0]+".err")
			if code != 0 || strings.TrimSpace(stdout) != want {
				t.Errorf("%s exits %d, and prints %q", line, code, stdout)
			}
		})
	}
	for _, name := range []string{"bsub.err", "bjobs.err"} {
		c.expect("the notice", c.awaitLine(name), "LSF is down. Please wait ...")
	}
	c.up()
}

func (c *cluster) host1() api.HostInfo {
	c.t.Helper()
	list, err := client.Call(c.t.Context(), c.besideMaster(), api.Hosts, api.HostQuery{Names: []string{"host1"}})
	if err != nil {
		c.t.Fatal(err)
	}
	return list.Hosts[0]
}

func TestAJobOnAHostThatIsCutOffRunsOnToItsTrueEnd(t *testing.T) {
	c := startCluster(t, "--gpus", "A30:1", "--set", "BASALT_UNKNOWN_SECONDS=1")
	w := c.tapWire()
	c.submit("-gpu", "mig=4/4", "-Ep", "echo >ended", "echo $$ >>runs; "+untilFinish+"; exit 7")
	pid := c.awaitLine("runs")
	for range 2 {
		c.awaitFirstJob(job.Running)
		w.set(wireCut)
		c.awaitFirstJob(job.Unknown)
		h := c.host1()
		c.expect("the slots and grants that are booked, and whether the job runs", fmt.Sprint(h.Used.Total, len(h.Holds), running(pid)), "1 1 true")
		w.set(wireWhole)
	}
	c.awaitFirstJob(job.Running)
	w.set(wireCut)
	earliest := job.At(time.Now())
	c.touch("finish")
	c.awaitLine("ended")
	latest := job.At(time.Now())
	c.awaitFirstJob(job.Unknown)
	w.set(wireWhole)
	if end := c.awaitFirstJob(job.Done, job.Exited).End; end.Code != 7 || end.Reason != "" || end.At < earliest || end.At > latest {
		t.Errorf("the job ended with 7 between %d and %d, and is recorded as %+v", earliest, latest, end)
	}
	c.expect("its runs", c.awaitLine("runs"), pid)
	c.expect("the layout at rest", shapeOf(c.hardware()), "")
}

func TestAJobStaysInRunWhileItsLimRestarts(t *testing.T) {
	c := startCluster(t, "--set", "BASALT_UNKNOWN_SECONDS=3600")
	id := c.submit("echo $$ >>runs; " + untilFinish + "; exit 7")
	pid := c.awaitLine("runs")
	c.signal(syscall.SIGTERM, "host1/lim")
	c.await("the master to miss the host", func() error { return differs(fmt.Sprint(c.host1().Up), "false") })
	c.awaitFirstJob(job.Running)
	c.up()
	c.expect("the job", c.show(id, "stat"), "RUN")
	c.touch("finish")
	c.awaitJob(id, "stat exit_code", "EXIT 7")
	c.expect("its runs", c.awaitLine("runs"), pid)
}
