package gpu

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"basalt/pkg/gpu/sim"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

func TestOnlyALastingRefusalOutlivesBusySlices(t *testing.T) {
	for name, lasting := range map[string]bool{"bad luck": false, "a rule": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "mig")
			r.inject("refuse-gi-1")
			if _, err := r.acquire(1, 0); err == nil || len(r.gpu().Refused) != 1 || r.gpu().Stuck != 0 {
				t.Fatalf("after %v, the GPU is %+v", err, r.gpu())
			}
			for lasting && r.Unsettled() {
				r.Refresh()
			}
			g := r.gpu()
			grants := []job.Grant{{GPU: g.UUID, Place: new(g.Profiles[1].At(0)), CI: 2, Count: 1}}
			_, err := r.Acquire(job.RunID{Run: 2}, "", grants, &resreq.GPU{})
			r.must(err)
			r.Refresh()
			if len(r.gpu().Refused) == 0 {
				t.Fatal("the refusal is forgotten at once")
			}
			c := r.card(g.UUID)
			unlock := c.lock()
			c.refusals[0].at = c.refusals[0].at.Add(-2 * longestRefusalPause)
			unlock()
			r.Refresh()
			if refused := len(r.gpu().Refused) > 0; refused != lasting {
				t.Errorf("beside a job, refused is %v", refused)
			}
		})
	}
}

func TestAnIdleInstanceGivesWayWhenTheDriverHasNoRoom(t *testing.T) {
	r := newRig(t, "4g")
	r.inject("one-instance")
	_, err := r.acquire(1, 6)
	r.must(err)
}

func TestAMisplacedInstanceIsNotLeftBehind(t *testing.T) {
	r := newRig(t, "mig")
	r.inject("misplace")
	if _, err := r.acquire(1, 6); err == nil || len(r.gpu().Instances) > 0 {
		t.Errorf("after %v, the GPU has %+v", err, r.gpu().Instances)
	}
}

// Masters of format 3 would book a refused place again at once, and give no job a channel.
func TestUntilFormat4ARefusalIsStuckAndChannel0IsOpen(t *testing.T) {
	r := newRig(t, "mig")
	r.SetFormat3(true)
	r.inject("refuse-start-0")
	if _, err := r.acquire(1, 0); err == nil || r.gpu().Stuck != 1 {
		t.Errorf("after %v, the GPU is %+v", err, r.gpu())
	}
	devices, err := r.acquire(2, 1)
	r.must(err)
	access, err := r.Access(r.grant(1), devices)
	r.must(err)
	if !slices.Contains(access.Allowed, unix.Mkdev(r.System.majors().channel, 0)) {
		t.Errorf("the job has only %v", access.Allowed)
	}
}

func TestAnotherDriverIsNotHeldToARefusal(t *testing.T) {
	r := newRig(t, "mig")
	r.inject("refuse-gi-1")
	if _, err := r.acquire(1, 0); err == nil || len(r.gpu().Refused) != 1 {
		t.Fatalf("after %v, the GPU is %+v", err, r.gpu())
	}
	r.must(r.hardware.Update(func(m *sim.Machine) error {
		m.GPUs[0].Loaded.Driver = "580.65"
		return nil
	}))
	r.Refresh()
	if refused := r.gpu().Refused; len(refused) > 0 {
		t.Errorf("it still refuses %+v", refused)
	}
}
