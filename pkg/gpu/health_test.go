package gpu

import (
	"os"
	"strings"
	"testing"

	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

func TestOnlyAResetOpensAGPUThatAnXIDHasClosed(t *testing.T) {
	for action, opens := range map[string]bool{"recovery-1": true, "recovery-3": false, "recovery-4": true, "recovery-5": false} {
		r := newRig(t, "mig")
		r.card(r.gpu().UUID).strike(74, noInstance, noInstance)
		r.inject(action)
		r.Refresh()
		r.inject("clear")
		r.Refresh()
		if fault := r.gpu().Fault; (fault == "") != opens {
			t.Errorf("once %s is over, the fault is %q", action, fault)
		}
	}
}

func TestAJobsEndSparesItsNeighboursWhileTheirInstancesAreUnread(t *testing.T) {
	r := newRig(t, "mig")
	restarted := New(sim.New(r.hardware.Path), r.Options)
	t.Cleanup(restarted.Close)
	for start := range 2 {
		devices, err := r.acquire(uint32(start), start)
		r.must(err)
		restarted.Adopt(job.RunID{Run: uint32(start)}, "", r.grant(start), &resreq.GPU{}, devices)
	}
	// A pending change of mode ends the discovery before the instances are read.
	r.must(r.hardware.Update(func(m *sim.Machine) error {
		m.GPUs[0].PendingMIG = false
		return nil
	}))
	restarted.Refresh()
	restarted.changeHealth(r.gpu().UUID, func(a *ailment) { a.Doubt = "XID 109" })
	restarted.Release(job.RunID{Run: 0}, r.grant(0))
	if fates := restarted.Fates(); len(fates) > 0 {
		t.Errorf("the other job is ended: %v", fates)
	}
}

func TestTheDoctorKnowsThatMIGKeepsAGPUFromJoiningTheFabric(t *testing.T) {
	r := newRig(t, "mig")
	r.inject("fabric-down")
	r.Refresh()
	if report := host.Report(r.Diagnose("h")); !strings.Contains(report, "badmin gpu mig off h:0") {
		t.Error(report)
	}
}

func TestALookWithoutLimMakesNoNode(t *testing.T) {
	r := newRig(t, "mig")
	if !r.System.has(r.System.majors().common()[0]) {
		t.Skip("needs root, to make device nodes")
	}
	r.must(os.RemoveAll(r.System.path("dev")))
	r.OnlyLooks = true
	r.Refresh()
	if _, err := os.Stat(r.System.path("dev")); err == nil {
		t.Error("it has made some")
	}
}
