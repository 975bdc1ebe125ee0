package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"basalt/pkg/cgroup"
)

// ownCgroup makes a cgroup of that version for the test, if the machine has one.
func ownCgroup(t *testing.T, unified bool) string {
	t.Helper()
	needRoot(t, "to make cgroups")
	for _, top := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/freezer"} {
		if g, err := cgroup.At(top); err == nil && g.Unified == unified {
			if dir, err := os.MkdirTemp(top, "basalt-test-"); err == nil {
				t.Cleanup(func() {
					if err := os.Remove(dir); err != nil {
						t.Errorf("the cluster left a cgroup behind: %v", err)
					}
				})
				return dir
			}
		}
	}
	t.Skip("needs root and a writable cgroup tree of this version")
	return ""
}

// The job's child leaves its session and its environment, and ignores what can be ignored.
const detachedChild = `env -i setsid sh -c 'trap "" INT TERM; echo $$ >child; exec sleep 600' & `

func checkJobsLeaveNothing(c *cluster, whileRunning func(pid string)) {
	id := c.submit(detachedChild + untilFinish)
	child := c.awaitLine("child")
	whileRunning(child)
	c.touch("finish")
	c.awaitJob(id, "stat", "DONE")
	if running(child) {
		c.t.Errorf("the job is DONE, and its child %s runs", child)
	}
}

func TestEachJobHasACgroup(t *testing.T) {
	for name, unified := range map[string]bool{"v1": false, "v2": true} {
		t.Run(name, func(t *testing.T) {
			root := ownCgroup(t, unified)
			c := startCluster(t, "--set", "BASALT_CGROUP_ROOT="+root)
			jobs := filepath.Join(root, "basalt.*.host1", "job.*")
			checkJobsLeaveNothing(c, func(pid string) {
				groups, _ := filepath.Glob(jobs)
				if len(groups) != 1 {
					t.Fatalf("the job's cgroups are %v", groups)
				}
				if members, _ := os.ReadFile(groups[0] + "/cgroup.procs"); !strings.Contains("\n"+string(members), "\n"+pid+"\n") {
					t.Errorf("the child %s is not among %q", pid, members)
				}
			})
			if groups, _ := filepath.Glob(jobs); len(groups) > 0 {
				t.Errorf("the job has ended, and left %v", groups)
			}
		})
	}
}

// An ordinary user's lim can usually make no cgroup.
func TestAnOrdinaryUsersCluster(t *testing.T) {
	c := newCluster(t)
	if os.Geteuid() == 0 {
		// The build directory may be closed to other users.
		installer := &cluster{t: t, work: c.work, top: filepath.Join(c.work, "installer")}
		installer.up()
		installer.must("basalt", "down", "--dir", installer.top)
		c.who = c.as("nobody").who
		installer.who = c.who
		installer.must("basalt", "up", "--dir", c.top)
		root := &cluster{t: t, work: c.work, top: c.top}
		if _, stderr, _ := root.run("bsub", "true"); !strings.Contains(stderr, "serves nobody else") {
			t.Errorf("root's bsub to nobody's cluster says %q", stderr)
		}
	} else {
		c.up()
	}
	checkJobsLeaveNothing(c, func(string) {})
}
