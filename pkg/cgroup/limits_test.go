package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

// Plain directories stand for cpusets, since a test cannot bring a memory node online.
func TestABoundJobHasAMemoryNodeThatCameOnlineAfterLimStarted(t *testing.T) {
	top := t.TempDir()
	job := filepath.Join(top, "host/job")
	if err := os.MkdirAll(job, 0o755); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{"cpuset.mems": "0-1", "host/cpuset.mems": "0", "host/job/cpuset.mems": "", "host/job/cpuset.cpus": ""}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(top, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	g := Group{Dirs: map[Controller]string{CPUSet: job}}
	if err := g.Bind("0"); err != nil || g.Read(CPUSet, "cpuset.mems") != "0-1" {
		t.Errorf("the job has the nodes %q (%v)", g.Read(CPUSet, "cpuset.mems"), err)
	}
}
