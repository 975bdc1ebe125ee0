package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/launch"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

// selfTest takes a device of an idle GPU as a job would, has nvidia-smi find it from inside the fence, and gives it back.
func (a *agent) selfTest(uuid string) error {
	survey := func() *host.GPU { return cmp.Or(a.gpus.GPU(uuid), &host.GPU{Fault: "the GPU is gone"}) }
	g := survey()
	grant, err := smallestGrant(g, a.policy.Load().ManageMIG)
	if err != nil {
		return err
	}
	id, grants := job.RunID{Run: uint32(g.Index)}, []job.Grant{grant} // no job has the ID 0
	devices, err := a.gpus.Acquire(id, "", grants, &resreq.GPU{})
	if err != nil {
		a.trouble.Ring()
		return fmt.Errorf("create: %w", err)
	}
	err = a.listFromInside(id, grants, devices)
	fate := a.gpus.Release(id, grants)
	switch g = survey(); {
	case err != nil:
		return fmt.Errorf("use: %w", err)
	case fate.Cause != "":
		return errors.New("use: " + fate.Cause)
	case g.Stuck != 0 || g.Fault != "":
		a.trouble.Ring()
		return errors.New("destroy: " + cmp.Or(g.Fault, g.WhyStuck))
	}
	return nil
}

func smallestGrant(g *host.GPU, managed bool) (job.Grant, error) {
	grant := job.Grant{GPU: g.UUID, Index: g.Index, Count: 1}
	switch used := slices.IndexFunc(g.Instances, func(in mig.Instance) bool { return len(in.Computes) > 0 }); {
	case g.Fault != "":
		return grant, errors.New(g.Fault)
	case !g.MIG:
	case managed && len(g.Profiles) > 0:
		p := slices.MinFunc(g.Profiles, func(a, b mig.Profile) int { return a.Span - b.Span })
		grant.Place, grant.CI = new(p.At(append(p.Starts, 0)[0])), p.Slices
	case used >= 0:
		grant.Place, grant.CI = &g.Instances[used].Place, g.Instances[used].Computes[0].Slices
	default:
		return grant, errors.New("the GPU has no instance, and LSF_MANAGE_MIG=N forbids making one")
	}
	return grant, nil
}

func (a *agent) listFromInside(id job.RunID, grants []job.Grant, devices []job.Device) error {
	argv := []string{a.gpus.System.Program("nvidia-smi"), "-L"}
	output, err := a.runInside("test-"+id.String(), serviceOrder{argv: argv, grants: grants, devices: devices})
	if name := uuidOf(grants, devices[0]); err == nil && !strings.Contains(output, name) {
		return fmt.Errorf("nvidia-smi -L does not list %s: %.500s", name, output)
	}
	return err
}

var errHangs = errors.New("hangs")

// runInside runs a program as lim's own user, inside the fence of a job with those devices.
// It returns the output, and after that the reason if the program was not run or was killed.
func (a *agent) runInside(name string, order serviceOrder) (output string, err error) {
	order.account = launch.Account{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	s := a.newService(name)
	if err := a.startService(s, order); err != nil {
		s.close()
		return "", err
	}
	select {
	case <-s.ended:
		defer s.close()
	case <-time.After(a.gpus.Patience):
		go s.close() // a process that hangs in the driver may outlast its kill
		return "", fmt.Errorf("%s %s %w", filepath.Base(order.argv[0]), order.argv[1], errHangs)
	}
	return fmt.Sprint(s.output(order.account), cmp.Or(s.end, &job.End{}).Reason), nil
}
