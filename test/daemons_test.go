package test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"basalt/pkg/daemon"
)

func (c *cluster) hostStatus(host string) string {
	c.t.Helper()
	return c.must("bhosts", "-w", "-noheader", "-o", "status", host)
}

func TestEachDaemonIsStoppedAndStartedWhileAJobRuns(t *testing.T) {
	c := startCluster(t, "--hosts", "2", "--slots", "4")
	id := c.submit("-m", "host2", "echo ran >>once; "+untilFinish+"; exit 3")
	c.awaitLine("once")
	task := []string{"-K", "-m", "host2", "-o", "task.out", "blaunch host2 true"}

	c.expect("hshutdown", c.must("badmin", "hshutdown", "-C", "new fans", "host2"), "Shut down server batch daemon on <host2> ...... done")
	c.expect("the host", c.hostStatus("host2"), "closed_LIM")
	c.expect("hstartup", c.must("bctrld", "start", "sbd", "host2"), "Starting up server batch daemon on <host2> ...... done")
	c.expect("resshutdown", c.must("lsadmin", "resshutdown", "host2"), "Shut down RES on <host2> ...... done")
	if _, _, code := c.run("bsub", task...); code == 0 || !strings.Contains(c.awaitLine("task.out"), "RES is shut down on host2") {
		t.Errorf("blaunch exits %d", code)
	}
	c.expect("resstartup", c.must("lsadmin", "resstartup", "host2"), "Starting up RES on <host2> ...... done")
	c.must("bsub", task...)

	c.expect("limshutdown", c.must("bctrld", "stop", "lim", "host2"), "Shut down LIM on <host2> ...... done")
	c.expect("the host", c.hostStatus("host2"), "unavail")
	c.expect("limstartup", c.must("lsadmin", "limstartup", "host2"), "Starting up LIM on <host2> ...... done")
	c.expect("the host", c.hostStatus("host2"), "ok")

	for _, step := range [][]string{{"host1/lim", "lsadmin", "limrestart"}, {"master1/mbatchd", "badmin", "mbdrestart"}, {"host2/lim", "lsfrestart"}, {"master1/mbatchd", "lsfrestart"}} {
		before := c.pid(step[0])
		if c.must(step[1], step[2:]...); c.pid(step[0]) == before || !running(c.pid(step[0])) {
			t.Errorf("%s has not restarted %s", step[1:], step[0])
		}
	}
	c.kill(daemon.Lim, "host2")
	c.must("lsadmin", "limstartup", "all")
	c.expect("lsfshutdown", c.must("lsfshutdown"), `Shutting down all server batch daemons ...
Shut down server batch daemon on <host1> ...... done
Shut down server batch daemon on <host2> ...... done
Shutting down all RESes ...
Shut down RES on <host1> ...... done
Shut down RES on <host2> ...... done
Shutting down all LIMs ...
Shut down LIM on <host1> ...... done
Shut down LIM on <host2> ...... done
Shut down LIM on <master1> ...... done`)
	for _, p := range [][2]string{{"host1", daemon.Lim}, {"host2", daemon.Lim}, {"master1", daemon.Lim}, {"master1", daemon.Master}} {
		c.awaitGone(p[0], p[1])
	}
	c.must("lsfstartup")
	c.expect("the job", c.show(id, "stat"), "RUN")
	c.touch("finish")
	c.awaitJob(id, "stat exit_code", "EXIT 3")
	c.expect("the job's starts", c.awaitLine("once"), "ran")
	trail := c.must("badmin", "hist")
	for _, deed := range []string{
		`<host2> had its sbd shut down by administrator`, `"new fans"`, "<host2> had its lim started by", "<master1> had its lim shut down by", "mbatchd <master1> was restarted by",
	} {
		if !strings.Contains(trail, deed) {
			t.Errorf("badmin hist lacks %q:\n%s", deed, trail)
		}
	}
}

func TestALargeClustersBuildsAreSummedUp(t *testing.T) {
	c := startCluster(t)
	rows := ""
	for i := range 40 {
		rows += fmt.Sprintf("node%02d ! ! 1\n", i)
	}
	c.rewrite("conf/lsf.cluster.*", "^End Host", rows+"End Host")
	c.must("badmin", "reconfig")
	_, builds, _ := strings.Cut(c.must("badmin", "showstatus"), "    mbatchd on")
	c.expect("the builds", strings.ReplaceAll(builds, c.build(), "N"), ` master1:          build N
    lim on 2 of 42 hosts:        build N (host1, master1)
    lim on 40 of 42 hosts:       down (node00, node01, node02, node03, node04, node05, node06, node07 and 32 more)`)
}

func TestNoDaemonIsRestartedIntoTrouble(t *testing.T) {
	c := startCluster(t, "--hosts", "2")
	before := c.pid("host1/lim") + c.pid("master1/mbatchd")
	c.refuses("nowhere: Bad host name", "lsadmin", "limrestart", "host1", "nowhere")
	c.refuses("nowhere: Bad host name", "lsadmin", "limstartup", "nowhere")
	c.refuses("write bctrld stop lim|res|sbd", "bctrld", "stop", "mbd")
	c.must("lsadmin", "limshutdown", "host2")
	c.refuses("Restart server batch daemon on <host2> ...... failed: its lim is down", "badmin", "hrestart", "host2")
	c.rewrite("conf/lsf.conf", `\z`, "LSF_LIM_PORT=high\n")
	c.refuses("Nothing was restarted", "lsadmin", "limrestart")
	c.refuses("it would not start again: ", "badmin", "hrestart")
	c.refuses("Nothing was changed", "badmin", "mbdrestart")
	c.rewrite("conf/lsf.conf", "^LSF_LIM_PORT=high\n", "")
	c.expect("the daemons", c.pid("host1/lim")+c.pid("master1/mbatchd"), before)
}

func TestOnlyAdministratorsControlDaemons(t *testing.T) {
	needRoot(t, "to act as another user")
	c := startCluster(t)
	before := c.pid("host1/lim")
	for _, line := range []string{"lsadmin limrestart all", "lsadmin limshutdown", "badmin hshutdown", "badmin mbdrestart", "lsfshutdown", "lsfrestart"} {
		c.as("nobody").refuses("User permission denied", "/bin/sh", "-c", line)
	}
	c.as("nobody").refuses("only the daemons' own user", "lsadmin", "limstartup")
	c.expect("lim", c.pid("host1/lim")+c.hostStatus("host1"), before+"ok")
}

func TestControlOfAllHostsAsksOnATerminal(t *testing.T) {
	c := startCluster(t)
	for _, tc := range []struct{ line, typed, question, status string }{
		{"badmin hshutdown all", "perhaps\nn\n", "Shut down server batch daemon on all the hosts? [y/n] ", "ok"},
		{"lsadmin limshutdown all", "\x04", "Do you really want to shut down LIMs on all hosts? [y/n] ", "ok"},
		{"badmin hshutdown all", "Y\n", "Shut down server batch daemon on all the hosts? [y/n] ", "closed_LIM"},
		{"badmin hstartup -f all", "", "", "ok"},
	} {
		keyboard, terminal, err := pty.Open()
		noError(t, err)
		sure(io.WriteString(keyboard, tc.typed))(t)
		cmd := c.command("/bin/sh", "-c", tc.line)
		cmd.Stdin = terminal
		out, _ := cmd.Output() // the host shows what it did
		noError(t, keyboard.Close(), terminal.Close())
		if !strings.HasPrefix(string(out), tc.question) || strings.Contains(string(out), "[y/n]") != (tc.question != "") {
			t.Errorf("%s says %q", tc.line, out)
		}
		c.expect("after "+tc.line, c.hostStatus("host1"), tc.status)
	}
}

func TestARemoteHostIsStartedThroughTheRemoteShell(t *testing.T) {
	c := startCluster(t, "--hosts", "2")
	c.must("lsadmin", "limshutdown", "host2")
	// Its disk is only there once the shell has got to it.
	noError(t, os.Rename(c.path("work/host2"), c.path("elsewhere")),
		os.WriteFile(filepath.Join(c.work, "rsh"), []byte(`echo "$1 $2" >called; mv cluster/elsewhere cluster/work/host2; exec env -i /bin/sh -c "$3"`), 0o644))
	c.refuses("Starting up LIM on <host2> ...... failed: false: exit status 1", "/bin/sh", "-c", "LSF_RSH=false lsadmin limstartup host2")
	c.must("/bin/sh", "-c", "LSF_RSH='sh rsh -x' lsadmin limstartup host2")
	c.expect("the shell's arguments", c.awaitLine("called"), "-x host2")
	c.expect("the host", c.hostStatus("host2"), "ok")

	// An installed cluster names no host in lsf.conf, and there the keys of host2 do not make this its machine.
	settings := sure(os.ReadFile(c.path("conf/lsf.conf")))(t)
	noError(t, os.WriteFile(c.path("conf/lsf.conf"), bytes.ReplaceAll(settings, []byte("\nBASALT_HOST="), []byte("\n#BASALT_HOST=")), 0o644))
	c.refuses("<host2> ...... failed: false: exit status 1", "/bin/sh", "-c", "LSF_RSH=false lsadmin limstartup host2")
	noError(t, os.WriteFile(c.path("conf/lsf.conf"), settings, 0o644))
}

// The test stands in for systemd, which follows a unit's main process.
func TestARestartNamesTheNewProcessToItsSupervisor(t *testing.T) {
	c := startCluster(t, "--set", "BASALT_UNKNOWN_SECONDS=20")
	socket := sure(net.ListenPacket("unixgram", filepath.Join(c.work, "notify")))(t)
	defer socket.Close()
	supervise := func() (wait func() syscall.WaitStatus) {
		c.kill(daemon.Lim, "host1")
		unit := c.command(filepath.Join(binDirOf(c.top), "../etc/lim"))
		unit.Env = append(unit.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String())
		noError(t, unit.Start())
		c.must("lsadmin", "limrestart")
		return func() syscall.WaitStatus {
			_ = unit.Wait() // the status says more
			return unit.ProcessState.Sys().(syscall.WaitStatus)
		}
	}
	killed, passed := supervise(), supervise()
	if status := killed(); status.Signal() != syscall.SIGKILL {
		t.Errorf("the first has not passed on that its child was killed: %v", status)
	}
	message := make([]byte, 100)
	noError(t, socket.SetDeadline(time.Now().Add(patience)))
	n, _, err := socket.ReadFrom(message)
	noError(t, err)
	c.expect("the message", string(message[:n]), "MAINPID="+c.pid("host1/lim")+"\n")
	if status := passed(); status != 0 {
		t.Errorf("the second has ended with %v", status)
	}
	c.must("bsub", "-K", "true")
}

func TestARestartCutsNoListingShort(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string][]string{"lim": {"1", "lsadmin", "limrestart"}, "the only master": {"1", "badmin", "mbdrestart"}, "a leader": {"3", "badmin", "mbdrestart"}} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, "--masters", tc[0])
			const jobs = 5000 // with their long command, more than all buffers on the way hold
			noError(t, os.WriteFile(filepath.Join(c.work, "pack"), []byte(strings.Repeat("-H -J j true "+strings.Repeat("x", 3000)+"\n", jobs)), 0o644))
			c.must("bsub", "-pack", "pack")
			bjobs := c.command("bjobs", "-noheader", "-o", "command")
			pager := bufio.NewReader(sure(bjobs.StdoutPipe())(t))
			noError(t, bjobs.Start())
			sure(pager.Peek(1))(t)
			c.must(tc[1], tc[2:]...)
			listed := bytes.Count(sure(io.ReadAll(pager))(t), []byte("\n"))
			if err := bjobs.Wait(); err != nil || listed != jobs {
				t.Errorf("bjobs has listed %d jobs: %v", listed, err)
			}
		})
	}
}
