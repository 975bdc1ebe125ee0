package agent

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/gpu"
	"basalt/pkg/job"
	"basalt/pkg/launch"
)

const mpsControl = "nvidia-cuda-mps-control"

// mpsPatience is how long an MPS daemon may take to open its socket.
const mpsPatience = 20 * time.Second

// mpsGroups returns the devices of each daemon, by their positions. A MIG device always has its own.
func mpsGroups(form string, grants []job.Grant, devices []job.Device, gpus *gpu.Manager) (groups [][]int) {
	at := map[int]int{}
	for i, d := range devices {
		key, grant := 0, grants[d.Grant]
		if g := gpus.GPU(grant.GPU); grant.Place != nil || form == "per_gpu" {
			key = i
		} else if form == "per_socket" && g != nil {
			key = g.NUMANode
		}
		if _, known := at[key]; !known {
			at[key], groups = len(groups), append(groups, nil)
		}
		groups[at[key]] = append(groups[at[key]], i)
	}
	return groups
}

// uuidOf names a device in the one way that means the same to an MPS daemon and to its clients.
func uuidOf(grants []job.Grant, d job.Device) string {
	return cmp.Or(d.Compute.UUID, grants[d.Grant].GPU)
}

// joinMPS returns the daemon of each of a run's devices, having started those that do not run.
func (a *agent) joinMPS(r *run, order api.Start, account launch.Account, devices []job.Device) (daemons []*service, err error) {
	options, grants := strings.Split(order.Share.GPU.MPS, ","), order.Share.Grants
	daemons = make([]*service, len(devices))
	for _, group := range mpsGroups(options[0], grants, devices, a.gpus) {
		own := serviceOrder{account: account, argv: []string{a.gpus.System.Program(mpsControl), "-f"}, grants: grants}
		var names []string
		for _, i := range group {
			own.devices, names = append(own.devices, devices[i]), append(names, uuidOf(grants, devices[i]))
		}
		own.env = []string{visibleDevices + "=" + strings.Join(names, ",")}
		purpose := fmt.Sprint(account.UID, names)
		if !slices.Contains(options, "shared") {
			purpose += order.Run.String()
		}
		s, first := a.join(r, fmt.Sprintf("mps-%x", sha256.Sum256([]byte(purpose)))[:16], order.Run)
		if first {
			s.failure = a.startMPS(s, own)
			close(s.ready)
		}
		if <-s.ready; s.failure != nil {
			return nil, cannotRun{fmt.Errorf("its MPS daemon did not start on %s: %w", a.settings.Host, s.failure)}
		}
		for _, i := range group {
			daemons[i] = s
		}
	}
	return daemons, nil
}

// join counts a run among the users of the service with that key. A new one has a name of its own, as the last may still be ending.
func (a *agent) join(r *run, key string, id job.RunID) (s *service, first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, other := range a.services {
		if strings.HasPrefix(name, key) && !other.hasEnded() {
			s = other
		}
	}
	if first = s == nil; first {
		s = a.newService(key + "-" + id.String())
		a.services[s.name] = s
	}
	s.users, r.services = s.users+1, append(r.services, s)
	return s, first
}

func (a *agent) startMPS(s *service, order serviceOrder) error {
	if socket := filepath.Join(s.dir, "control"); len(socket) >= len(syscall.RawSockaddrUnix{}.Path) {
		close(s.ended)
		return fmt.Errorf("%s is too long for a socket; shorten BASALT_RUNDIR", socket)
	}
	order.env = append(order.env, pipeDirectory+"="+s.dir, logDirectory+"="+s.dir)
	if err := a.startService(s, order); err != nil {
		return err
	}
	for began, pause := time.Now(), time.Millisecond; time.Since(began) < mpsPatience; pause = min(2*pause, 50*time.Millisecond) {
		if _, err := os.Lstat(filepath.Join(s.dir, "control")); err == nil {
			return nil
		} else if s.hasEnded() {
			return fmt.Errorf("it ended: %.500s%s", s.output(order.account), cmp.Or(s.end, &job.End{}).Reason)
		}
		time.Sleep(pause)
	}
	return errors.New("it opened no socket")
}

// leaveServices stops those of which the run was the last user.
func (a *agent) leaveServices(r *run) {
	a.mu.Lock()
	idle := slices.DeleteFunc(r.services, func(s *service) bool {
		if s.users--; s.users == 0 {
			delete(a.services, s.name)
		}
		return s.users > 0
	})
	r.services = nil
	a.mu.Unlock()
	for _, s := range idle {
		s.close()
	}
}
