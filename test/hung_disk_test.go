package test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// startWithOwnDisk moves one of the cluster's directories to a file system of its own. freeze hangs that, and returns what thaws it.
func startWithOwnDisk(t *testing.T, masters, dir string) (c *cluster, freeze func() (thaw func())) {
	needRoot(t, "to mount and freeze a file system")
	c = startCluster(t, "--masters", masters)
	c.must("basalt", "down", "--dir", c.top)
	dir, image := c.path(dir), c.path("disk")
	noError(t, os.Rename(dir, dir+".moved"), os.Mkdir(dir, 0o755))
	script := `truncate -s 128M $0 && mkfs.ext4 -q $0 && mount -n -o loop $0 $1`
	if out, err := exec.Command("/bin/sh", "-c", script, image, dir).CombinedOutput(); err != nil {
		t.Skipf("needs mkfs.ext4 and a loop device: %s", out)
	}
	thaw := func() { _ = exec.Command("fsfreeze", "-u", dir).Run() } // it may not be frozen
	t.Cleanup(func() {
		thaw()
		c.must("basalt", "down", "--dir", c.top)
		noError(t, exec.Command("umount", "-n", "-l", dir).Run())
	})
	noError(t, exec.Command("cp", "-a", dir+".moved/.", dir).Run())
	c.up()
	return c, func() func() {
		noError(t, exec.Command("fsfreeze", "-f", dir).Run())
		return thaw
	}
}

func (c *cluster) awaitProbe(url string, want int) {
	c.t.Helper()
	c.await(url, func() error {
		response, err := (&http.Client{Timeout: patience}).Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return differs(http.StatusText(response.StatusCode), http.StatusText(want))
	})
}

func (c *cluster) expectStalled(d door) {
	c.t.Helper()
	c.awaitProbe(d.url+"/readyz/leader", http.StatusServiceUnavailable)
	c.awaitProbe(d.url+"/readyz", http.StatusServiceUnavailable)
	c.await("badmin masters to say so", func() error {
		return differs(strings.Join(strings.Fields(c.must("badmin", "masters"))[6:9], " "), "master1 voter stalled")
	})
	metrics := d.send("GET //metrics", "").body
	c.expect("the metric", fmt.Sprint(strings.Contains(metrics, `basalt_master_condition{condition="stalled"} 1`)), "true")
}

func TestALeaderWhoseDiskHangsIsReplacedAndComesBack(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{"work/master1/raft", "work/master1/history", "work/master1"} {
		t.Run(dir, func(t *testing.T) {
			c, freeze := startWithOwnDisk(t, "3", dir)
			c.letFirstMasterLead()
			d := c.door()
			thaw := freeze()
			id := c.submit("-K", "echo ran >> once")
			// A freeze in the middle of a transaction of history stops the whole process, which then tells nothing.
			if strings.HasSuffix(dir, "raft") {
				c.expectStalled(d)
			}
			c.must("/usr/bin/env", "BASALT_HOST=master1", "bhist", id)

			thaw()
			c.awaitQuorum("master1", "master2", "master3")
			c.letFirstMasterLead()
			c.awaitProbe(d.url+"/readyz/leader", http.StatusOK)
			c.expect("the job", c.show(id, "stat")+" "+c.awaitLine("once"), "DONE ran")
		})
	}
}

func TestALoneMasterWhoseDiskHangsSaysSoAndGoesOnAfterIt(t *testing.T) {
	c, freeze := startWithOwnDisk(t, "1", "work/master1/raft")
	url := c.webURLs()[0]
	thaw := freeze()
	c.awaitProbe(url+"/readyz/leader", http.StatusServiceUnavailable)
	c.expect("its status", strings.Fields(c.must("badmin", "masters"))[8], "stalled")
	thaw()
	c.submit("-K", "true")
	c.awaitProbe(url+"/readyz/leader", http.StatusOK)
}

func TestAHungLogDirectoryStopsNothing(t *testing.T) {
	c, freeze := startWithOwnDisk(t, "3", "log")
	freeze()
	c.must("badmin", "qclose", "normal")
	c.must("badmin", "qopen", "normal")
	c.submit("-K", "true")
}
