package gpu

import (
	"errors"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"basalt/pkg/job"
	"basalt/pkg/mig"
)

const (
	// lastingRefusal is how often in a row the driver must refuse an instance for that to count as its rule, and not as bad luck.
	lastingRefusal = 3
	// longestRefusalPause also bounds how long a refusal that may be bad luck stands while its slices are too busy to try again.
	longestRefusalPause = time.Minute
)

// refusedError is the driver's no to one instance. It says nothing against the slices, which other shapes can use.
type refusedError struct {
	error
	what mig.Refusal
}

func (e refusedError) Unwrap() error { return e.error }

// ofTheGPU has the codes that blame the GPU, the driver or the moment. Any other, ERROR_UNKNOWN too, may be about one instance alone.
var ofTheGPU = []nvml.Return{
	nvml.ERROR_IN_USE, nvml.ERROR_TIMEOUT, nvml.ERROR_NOT_READY, nvml.ERROR_MEMORY, nvml.ERROR_NO_PERMISSION,
	nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND, nvml.ERROR_RESET_REQUIRED,
	nvml.ERROR_UNINITIALIZED, nvml.ERROR_DRIVER_NOT_LOADED, nvml.ERROR_LIB_RM_VERSION_MISMATCH,
}

// refusal marks an error as a refusal, unless the driver's code blames something other than the instance.
func refusal(what mig.Refusal, err error) error {
	if ret, coded := errors.AsType[nvml.Return](err); coded && slices.Contains(ofTheGPU, ret) {
		return err
	}
	what.Why = err.Error()
	return refusedError{err, what}
}

// refused is what a card remembers of a refusal.
type refused struct {
	mig.Refusal
	driver string // its version
	count  int
	at     time.Time // of the latest
	lifted bool      // the masters are not told of it, so that a job may try again
}

// pause returns how long the driver is left alone before it is asked again.
func (r refused) pause() time.Duration {
	if r.count < lastingRefusal {
		return 0
	}
	return min(time.Second<<min(r.count-lastingRefusal, 10), longestRefusalPause)
}

// noteRefusal reports whether err is a refusal that the masters can be told of.
func (c *card) noteRefusal(err error) bool {
	failure, is := errors.AsType[refusedError](err)
	if !is || c.manager.format3.Load() {
		return false
	}
	i := slices.IndexFunc(c.refusals, func(r refused) bool { return r.Place == failure.what.Place && r.CI == failure.what.CI })
	if i < 0 {
		i = len(c.refusals)
		c.refusals = append(c.refusals, refused{})
	}
	c.refusals[i] = refused{Refusal: failure.what, driver: c.info.Driver, count: c.refusals[i].count + 1, at: time.Now()}
	c.saveRefusals()
	return true
}

func (c *card) forgetRefusals(which func(refused) bool) {
	if slices.ContainsFunc(c.refusals, which) {
		c.refusals = slices.DeleteFunc(c.refusals, which)
		c.saveRefusals()
	}
}

// retryRefusals asks the driver again where the slices are idle, so that no job has to wait for them only to be refused.
func (c *card) retryRefusals() {
	all := c.forgiven.Swap(false) || !c.info.MIG || !c.manager.manageMIG.Load()
	c.forgetRefusals(func(r refused) bool { return all || r.driver != c.info.Driver })
	for _, r := range slices.Clone(c.refusals) {
		same := func(other refused) bool { return other.Place == r.Place && other.CI == r.CI }
		switch {
		case time.Since(r.at) < r.pause():
		case slices.ContainsFunc(slices.Concat(c.holds, c.kept, c.owed), within(r.Place)):
			c.refusals[slices.IndexFunc(c.refusals, same)].lifted = r.count < lastingRefusal && time.Since(r.at) > longestRefusalPause
		default:
			grant := job.Grant{Place: &r.Place, CI: r.CI, Count: r.Most + 1}
			if r.CI == 0 {
				grant.CI = r.Place.Slices
			}
			err := c.provide(grant)
			c.tidy(r.Place)
			// After the GPU instance itself, a compute instance may be refused. That is a refusal of its own.
			failure, _ := errors.AsType[refusedError](err)
			if err == nil || failure.what.CI != 0 && r.CI == 0 {
				c.forgetRefusals(same)
			}
			c.noteRefusal(err)
		}
	}
}

// Unsettled reports whether another Refresh soon may free slices that are stuck, or show that a refusal was bad luck.
func (m *Manager) Unsettled() bool {
	return slices.ContainsFunc(m.all(), func(c *card) bool {
		v := c.view.Load()
		return v.Stuck != 0 || v.freshRefusal
	})
}
