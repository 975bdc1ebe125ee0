package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// The security_*_test.go files hold Basalt's guards against files, users, keys and loopback servers of their own making.

// write makes a file with exactly that mode, and returns its path.
func (c *cluster) write(name, content string, mode fs.FileMode) string {
	c.t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(c.work, name)
	}
	c.succeeds(os.WriteFile(name, []byte(content), mode))
	c.succeeds(os.Chmod(name, mode))
	return name
}

func (c *cluster) read(name string) string {
	c.t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(c.work, name)
	}
	content, err := os.ReadFile(name)
	c.succeeds(err)
	return string(content)
}

func (c *cluster) succeeds(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) sh(line string) string {
	c.t.Helper()
	return c.must("/bin/sh", "-c", line)
}

// refuses wants a command to fail, and to say why.
func (c *cluster) refuses(why, name string, args ...string) {
	c.t.Helper()
	if stdout, stderr, code := c.run(name, args...); code == 0 || !strings.Contains(stderr, why) {
		c.t.Errorf("%s %q exited %d, and does not say %q: %s%s", name, args, code, why, stdout, stderr)
	}
}

func (c *cluster) expectNoFile(name string) {
	c.t.Helper()
	if _, err := os.Lstat(filepath.Join(c.work, name)); err == nil {
		c.t.Errorf("the file %s has been made", name)
	}
}

func (c *cluster) siteProgram(name string) string {
	return filepath.Join(binDirOf(c.top), "../etc", name)
}

func (c *cluster) killLim(host string) {
	c.t.Helper()
	c.signal(syscall.SIGKILL, host+"/lim")
	c.awaitGone(host, "lim")
}

// startForUsers returns a cluster as root, a job's owner and a stranger see it.
func startForUsers(t *testing.T, flags ...string) (c, owner, stranger *cluster) {
	t.Helper()
	needRoot(t, "to act as other users")
	c = startCluster(t, append(flags, "--slots", "8")...)
	return c, c.as("nobody"), c.as("daemon")
}

// startLim starts one lim from the calling thread, and no other daemon.
func (c *cluster) startLim(host string) {
	c.t.Helper()
	cmd := c.command(c.siteProgram("lim"), "--host", host)
	log, err := os.OpenFile(c.path("log/lim.log."+host), os.O_APPEND|os.O_WRONLY, 0)
	c.succeeds(err)
	defer log.Close()
	cmd.Stderr = log
	c.succeeds(cmd.Start())
	go func() { _ = cmd.Wait() }() // the cluster's end stops it
}
