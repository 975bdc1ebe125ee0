package test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
)

// patience is how long a test waits for a condition. Only a failing test uses it up.
const patience = 60 * time.Second

// eventually polls until check returns nil, and else returns its last error.
func eventually(check func() error) error {
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if err := check(); err == nil || time.Since(began) > patience {
			return err
		}
		time.Sleep(pause)
	}
}

// cluster is a local cluster, driven through its commands as a user would.
type cluster struct {
	t    *testing.T
	work string // the directory that commands run in
	top  string
	who  *syscall.Credential
}

// openDir returns a directory that other users can reach and write.
func openDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "basalt-test-")
	if err == nil {
		err = os.Chmod(dir, 0o777|os.ModeSticky)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	work := openDir(t)
	c := &cluster{t: t, work: work, top: filepath.Join(work, "cluster")}
	t.Cleanup(func() {
		if _, err := os.Stat(c.path("conf/lsf.conf")); err == nil {
			if t.Failed() {
				t.Log(logsOf(c.top))
			}
			c.must("basalt", "down", "--dir", c.top)
		}
	})
	return c
}

func startCluster(t *testing.T, flags ...string) *cluster {
	t.Helper()
	c := newCluster(t)
	c.up(flags...)
	return c
}

func logsOf(top string) (logs string) {
	names, _ := filepath.Glob(filepath.Join(top, "log", "*"))
	for _, name := range names {
		content, _ := os.ReadFile(name)
		logs += fmt.Sprintf("== %s\n%s", filepath.Base(name), content[max(len(content)-4000, 0):])
	}
	return logs
}

func binDirOf(top string) string {
	dirs, _ := filepath.Glob(filepath.Join(top, "10.1", "*", "bin"))
	return append(dirs, bin)[0]
}

func (c *cluster) path(name string) string { return filepath.Join(c.top, name) }

func (c *cluster) up(flags ...string) {
	c.t.Helper()
	c.must("basalt", append([]string{"up", "--dir", c.top}, flags...)...)
}

func credentialOf(name string) (*syscall.Credential, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func needRoot(t *testing.T, why string) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root, " + why)
	}
}

// as returns the cluster as another user sees it.
func (c *cluster) as(name string) *cluster {
	c.t.Helper()
	who, err := credentialOf(name)
	if err != nil {
		c.t.Skipf("needs root and the user %s: %v", name, err)
	}
	return &cluster{c.t, c.work, c.top, who}
}

func (c *cluster) command(name string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(name) {
		name = filepath.Join(binDirOf(c.top), name)
	}
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = c.work, []string{"PATH=" + binDirOf(c.top) + ":/usr/bin:/bin", "LSF_ENVDIR=" + c.path("conf")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.who}
	return cmd
}

func (c *cluster) run(name string, args ...string) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	cmd := c.command(name, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		return "", err.Error(), -1
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func (c *cluster) must(name string, args ...string) string {
	c.t.Helper()
	stdout, stderr, code := c.run(name, args...)
	if code != 0 {
		c.t.Fatalf("%s %q exited %d: %s%s", name, args, code, stdout, stderr)
	}
	return strings.TrimSpace(stdout)
}

func (c *cluster) await(what string, check func() error) {
	c.t.Helper()
	if err := eventually(check); err != nil {
		c.t.Fatalf("waiting for %s: %v", what, err)
	}
}

var submittedJob = regexp.MustCompile(`^Job <(\d+)> is submitted`)

func (c *cluster) submit(args ...string) string {
	c.t.Helper()
	return submittedJob.FindStringSubmatch(c.must("bsub", args...))[1]
}

func (c *cluster) show(id, fields string) string {
	c.t.Helper()
	return c.must("bjobs", "-noheader", "-o", fields, id)
}

func (c *cluster) awaitJob(id, fields, want string) {
	c.t.Helper()
	c.await("job "+id, func() error { return differs(c.show(id, fields), want) })
}

func differs(got, want string) error {
	if got != want {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return nil
}

func (c *cluster) expect(what, got, want string) {
	c.t.Helper()
	if err := differs(got, want); err != nil {
		c.t.Fatalf("%s: %v", what, err)
	}
}

// awaitLine returns a file's text once a job has written a whole line to it.
func (c *cluster) awaitLine(name string) (text string) {
	c.t.Helper()
	c.await(name, func() error {
		content, err := os.ReadFile(filepath.Join(c.work, name))
		if text = string(content); !strings.HasSuffix(text, "\n") {
			return cmp.Or(err, errors.New("no line yet"))
		}
		return nil
	})
	return strings.TrimSpace(text)
}

func (c *cluster) touch(name string) {
	c.t.Helper()
	if err := os.WriteFile(filepath.Join(c.work, name), nil, 0o644); err != nil {
		c.t.Fatal(err)
	}
}

// untilFinish is a job's way of waiting for the test.
const untilFinish = "until [ -e finish ]; do sleep 0.02; done"

func (c *cluster) leader() string {
	c.t.Helper()
	_, name, _ := strings.Cut(c.must("lsid"), "My master name is ")
	return name
}

func (c *cluster) dirs(host string) conf.Dirs {
	return conf.Dirs{Run: c.path("run/" + host), Local: c.path("work/" + host)}
}

func (c *cluster) client() *client.Client {
	return &client.Client{RunDir: c.dirs("host1").Run, Patience: patience}
}

// signal sends a signal to daemons named as HOST/DAEMON, by the IDs in their files.
func (c *cluster) signal(signal syscall.Signal, daemons ...string) {
	c.t.Helper()
	for _, name := range daemons {
		content, _ := os.ReadFile(c.path("run/" + name + ".pid"))
		pid, err := strconv.Atoi(strings.TrimSpace(string(content)))
		if err == nil {
			err = syscall.Kill(pid, signal)
		}
		if err != nil {
			c.t.Fatalf("signalling %s: %v", name, err)
		}
	}
}

func (c *cluster) awaitGone(host, name string) {
	c.t.Helper()
	c.await(name+" to end", func() error {
		pid, err := daemon.PID(c.dirs(host), name)
		return cmp.Or(err, differs(strconv.Itoa(pid), "0"))
	})
}

type computeInstance struct {
	Host, UUID         string
	GPU, Start, GI, CI int
}

func (c *cluster) hardware() (all []computeInstance) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.must("basalt", "sim", "show", "--dir", c.top, "--json")), &all); err != nil {
		c.t.Fatal(err)
	}
	return all
}

// running reports whether a process exists and is no zombie.
func running(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
