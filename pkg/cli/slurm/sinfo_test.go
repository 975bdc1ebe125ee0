package slurm

import (
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

func TestAStagedRebootDrainsANode(t *testing.T) {
	for stage, want := range map[host.RebootStage]string{host.Queued: "mix ", host.Draining: "drng Reboot (draining): new driver"} {
		h := &api.HostInfo{Up: true, Slots: 2, Used: job.Tally{Total: 1}, Reboot: host.Reboot{Stage: stage, Reason: "new driver"}}
		if got := nodeState(h) + " " + whyClosed(h); got != want {
			t.Errorf("a host that is %s shows as %q, want %q", stage, got, want)
		}
	}
}
