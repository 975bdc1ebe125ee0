package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/gpu"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

const (
	// discoveryWait is how long the start of lim waits for NVML. GPUs that take longer are reported when they are found.
	discoveryWait = 3 * time.Second
	usagePeriod   = time.Second
)

func openGPUs(settings *conf.Settings, options gpu.Options) (*gpu.Manager, error) {
	options.System.Root, options.Patience, options.XIDs = settings.DriverRoot, settings.NVMLPatience, settings.XIDs
	switch file := (&sim.File{Path: settings.Dirs(settings.Host).Simulator()}); {
	case len(settings.GPUHosts) > 0 && !slices.Contains(settings.GPUHosts, settings.Host):
		return gpu.None("the host is not in BASALT_GPU_HOSTS"), nil
	case !settings.SimulatedGPUs:
		return gpu.New(gpu.Driver(), options), nil
	default:
		options.Simulated, options.System.Root, options.Reset = true, file.Root(), file.Reset
		err := file.Publish()
		if errors.Is(err, fs.ErrNotExist) {
			err = nil // a host without a file has no GPUs
		}
		return gpu.New(sim.New(file.Path), options), err
	}
}

// Discover looks for this host's GPUs as lim would, and changes none of them.
func Discover(settings *conf.Settings) ([]host.Check, error) {
	gpus, _, err := lookWithoutLim(settings) // the diagnosis tells of an NVML that is late
	if err != nil {
		return nil, err
	}
	gpus.SetManageMIG(settings.Policy.ManageMIG)
	return gpus.Diagnose(settings.Host), nil
}

// watchGPUs makes every call to NVML that is not for one job. If one hangs, the rest of lim goes on.
func (a *agent) watchGPUs(discovered chan<- struct{}) {
	noted, _ := daemon.NotedFormat(a.settings) // failing that, the first orders tell
	a.gpus.SetFormat3(noted < state.Format4)
	if a.settings.SimulatedGPUs {
		go a.serveSimUse()
	}
	a.refreshGPUs()
	close(discovered)
	for usage := time.NewTimer(usagePeriod); ; {
		select {
		case <-a.refreshDue:
			a.refreshGPUs()
		case <-a.modesDue:
			a.doGPUTasks()
		case <-a.usageDue:
			usage.Reset(usagePeriod / 10)
		case <-usage.C:
			if a.measureUsage() {
				usage.Reset(usagePeriod)
			}
		}
	}
}

func (a *agent) refreshGPUs() {
	began := time.Now()
	a.gpus.Refresh()
	gpus, why := a.gpus.Survey()
	daemon.Debug(api.DebugHardware, "looked for GPUs", "found", len(gpus), "missing", why, "took", time.Since(began))
	for _, g := range gpus {
		daemon.Debug(api.DebugHardware, "found a GPU", "index", g.Index, "minor", g.Minor, "model", g.Model, "node", g.NUMANode, "links", g.Links,
			"mig", g.MIG, "instances", len(g.Instances), "fault", g.Fault)
	}
	a.changeLoad(func(load *host.Load) { load.GPUs = a.gpus.Load() })
	a.clearSpool()
	a.noteStuck()
}

func (a *agent) noteStuck() {
	if a.gpus.Unsettled() {
		a.trouble.Ring()
	}
}

// measureUsage passes readings to each run's res, which sums them up and outlives this lim. It reports whether any run has GPUs.
func (a *agent) measureUsage() bool {
	readings := a.gpus.Measure(func(id job.RunID) []int {
		a.mu.Lock()
		defer a.mu.Unlock()
		if r := a.runs[id]; r != nil && r.cgroup != nil {
			return r.cgroup.PIDs()
		} else if r != nil && r.usage != nil {
			return r.usage.PIDs
		}
		return nil
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	wanted := false
	for id, r := range a.runs {
		if wanted = wanted || r.hasGPUs && !r.over(); readings[id] != nil {
			r.gpuNews.Readings = readings[id]
			r.steered.Ring()
		}
	}
	return wanted
}

// heedGPUs ends the runs whose GPUs have failed. The report that closes the GPU goes with or before their ends.
func (a *agent) heedGPUs() {
	for range a.gpusChanged {
		fates := a.gpus.Fates()
		a.mu.Lock()
		for id, fate := range fates {
			if r := a.runs[id]; r != nil {
				r.gpuNews.XIDs, r.gpuFailure = fate.XIDs, fate.Cause
				r.steered.Ring()
			}
		}
		a.mu.Unlock()
		a.news.Ring()
	}
}

// blame gives a GPU's failure as the reason for a run that died of it before it could be killed.
func blame(end *job.End, fate gpu.Fate) {
	if fate.Cause != "" && end.Reason == "" && !end.Succeeded() {
		end.Reason = job.TermGPU(fate.Cause)
	}
	end.Usage.XIDs = slices.Compact(slices.Sorted(slices.Values(append(end.Usage.XIDs, fate.XIDs...))))
}

func (a *agent) doGPUTasks() {
	a.mu.Lock()
	orders := a.modeOrders
	a.modeOrders = nil
	a.mu.Unlock()
	for _, order := range orders {
		if a.certifier.take(order) {
			continue
		}
		done := func(err error) {
			if order.Failure = ""; err != nil {
				order.Failure = err.Error()
			}
			slog.Info("did an administrator's task", "gpu", order.GPU, "task", order.Task, "mig", order.On, "failure", order.Failure)
			a.mu.Lock()
			a.modeResults = append(a.modeResults, order)
			a.mu.Unlock()
			a.news.Ring()
		}
		switch order.Task {
		case host.SwitchMIG:
			done(a.gpus.SetMIG(order.GPU, order.On))
		case host.Reset:
			done(a.gpus.ResetGPU(order.GPU))
		case host.Open:
			a.gpus.Forgive(order.GPU)
			a.refreshGPUs()
			done(nil)
		case host.SelfTest:
			go func() { done(a.selfTest(order.GPU)) }()
		default:
			done(fmt.Errorf("this lim has no task %q", order.Task))
		}
	}
}
