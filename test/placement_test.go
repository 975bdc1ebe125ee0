package test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/gpu"
	"basalt/pkg/gpu/sim"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// world is the real state, scheduler and NVML adapter on one host's simulated GPUs, with no daemons between.
type world struct {
	managed   bool
	state     *state.State
	replica   *state.State // gets the same entries, and is at times reloaded from a snapshot
	scheduler sched.Scheduler
	hardware  *sim.File
	gpus      *gpu.Manager
	devices   map[job.Key][]job.Device
	requests  []string
	initial   map[string]int // each GPU's last serial number before any job
}

func shareOf(j *job.Job) job.Share { return j.Allocation.Shares[0] }

func newWorld(t *rapid.T, path string, model mig.Model) *world {
	w := &world{
		managed: rapid.Bool().Draw(t, "managed"), state: state.New(), replica: state.New(),
		hardware: &sim.File{Path: path}, devices: map[job.Key][]job.Device{}, initial: map[string]int{},
	}
	machine := &sim.Machine{}
	for len(machine.GPUs) < 3 {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]string{"1g", "1g", "2g", "3g", "4g", "7g"}), 1, 4).Draw(t, "instances")
		layout := rapid.SampledFrom([]string{"mig", "whole", strings.Join(sizes, "+"), strings.Join(sizes, "+")}).Draw(t, "layout")
		if g, err := sim.NewGPU(model, layout); err == nil {
			machine.GPUs, w.initial[g.UUID] = append(machine.GPUs, g), g.Serial
		}
	}
	if err := w.hardware.Write(machine); err != nil {
		t.Fatal(err)
	}
	w.requests = []string{"", "", ":mig=1/1", ":mig=1/1", ":mig=2/1", ":mig=2/2", ":mig=3/2", ":mig=3/3", ":mig=4", ":mig=4/4", ":mig=7/2", ":mig=7/7"}
	for _, p := range model.Profiles {
		w.requests = append(w.requests, ":mig="+p.Name)
	}
	w.commit(t, state.Command{Configure: &conf.Config{
		Policy: conf.Policy{ManageMIG: w.managed}, Hosts: []conf.Host{{Name: "h", Server: true, Slots: 12}}, Queues: []conf.Queue{{Name: "q"}},
	}})
	w.restartLim(t)
	return w
}

func (w *world) commit(t *rapid.T, command state.Command) {
	entry := codec.Marshal(state.Entry{Version: state.FormatVersion, At: w.state.Now + 1, Commands: []codec.Raw{codec.Marshal(command)}})
	for _, s := range []*state.State{w.state, w.replica} {
		if _, err := s.Apply(entry); err != nil {
			t.Fatal(err)
		}
	}
}

func (w *world) restartLim(t *rapid.T) {
	if w.gpus != nil {
		go w.gpus.Close()
	}
	w.gpus = gpu.New(sim.New(w.hardware.Path), gpu.Options{System: gpu.System{Root: w.hardware.Root()}})
	w.gpus.SetManageMIG(w.managed)
	for id, devices := range w.devices {
		j := w.state.Job(id)
		w.gpus.Adopt(j.RunID(), j.Spec.User, shareOf(j).Grants, shareOf(j).GPU, devices)
	}
	w.gpus.Refresh()
	inventory := &host.Inventory{CPUs: 12}
	inventory.GPUs, _ = w.gpus.Survey()
	w.commit(t, state.Command{Report: &state.Report{Host: "h", Inventory: inventory}})
}

func (w *world) restartMaster(t *rapid.T) {
	var err error
	if w.replica, err = state.Load(bytes.NewReader(saved(t, w.replica))); err != nil {
		t.Fatal(err)
	}
}

func saved(t *rapid.T, s *state.State) []byte {
	var snapshot bytes.Buffer
	if err := s.Save(&snapshot); err != nil {
		t.Fatal(err)
	}
	return snapshot.Bytes()
}

func (w *world) submit(t *rapid.T) {
	request := rapid.SampledFrom([]string{"num=1", "num=1", "num=2", "num=4", "num=1/task"}).Draw(t, "num") +
		rapid.SampledFrom(w.requests).Draw(t, "size") +
		rapid.SampledFrom([]string{"", ":mode=shared", ":mode=shared", ":mode=exclusive_process", ":gmem=8G", ":mode=shared:gmem=5G"}).Draw(t, "more")
	needs, err := resreq.Site{}.Resolve("", resreq.Level{GPU: request})
	if err != nil {
		t.Fatal(err)
	}
	w.commit(t, state.Command{Submit: &state.Submit{Spec: &job.Spec{
		User: rapid.SampledFrom([]string{"ann", "bo"}).Draw(t, "user"), Queue: "q", Tasks: rapid.IntRange(1, 2).Draw(t, "tasks"),
		Options: []job.Option{{Name: "gpu", Value: request}}, Needs: needs,
	}}})
}

func (w *world) endOne(t *rapid.T) {
	if len(w.devices) == 0 {
		t.Skip()
	}
	w.end(t, rapid.SampledFrom(slices.SortedFunc(maps.Keys(w.devices), job.Key.Compare)).Draw(t, "job"))
}

func (w *world) end(t *rapid.T, id job.Key) {
	j := w.state.Job(id)
	w.gpus.Release(j.RunID(), shareOf(j).Grants)
	delete(w.devices, id)
	w.commit(t, state.Command{Report: &state.Report{Host: "h", Runs: []job.Progress{{Run: j.RunID(), End: &job.End{}}}}})
}

// settle starts what fits. The strict simulator refuses an illegal placement.
func (w *world) settle(t *rapid.T) {
	changes := w.state.TakeChanges()
	input := sched.Input{State: w.state, Load: func(string) *host.Load { return &host.Load{} }, Freed: changes.Freed, Changed: changes.Hosts, Buckets: changes.Buckets}
	plan := w.scheduler.Plan(input).Placements
	w.commit(t, state.Command{Dispatch: &state.Dispatch{Placements: plan}})
	for _, p := range plan {
		j := w.state.Job(p.Job)
		if !j.Booked() {
			t.Fatalf("the state refused the plan for %s: %+v", j.Spec.Written("gpu"), p.Shares[0].Grants)
		}
		devices, err := w.gpus.Acquire(j.RunID(), j.Spec.User, p.Shares[0].Grants, shareOf(j).GPU)
		if err != nil || len(devices) != shareOf(j).GPU.Devices(j.Spec.Tasks) {
			t.Fatalf("%s got %d devices: %v", j.Spec.Written("gpu"), len(devices), err)
		}
		w.devices[j.Key()] = devices
	}
	// A pass that judges all again may make other reservations, and those leave other room.
	var awake sched.Scheduler
	if missed := awake.Plan(input).Placements; len(missed) > 0 && reservedBefore(awake, missed[0].Job) == reservedBefore(w.scheduler, missed[0].Job) {
		t.Fatalf("a sleeping bucket fits: %s", w.state.Job(missed[0].Job).Spec.Written("gpu"))
	}
	if !bytes.Equal(saved(t, w.state), saved(t, w.replica)) {
		t.Fatal("the masters disagree")
	}
	w.checkHardware(t)
}

func reservedBefore(s sched.Scheduler, key job.Key) (places string) {
	for _, r := range s.Outlook().Reservations {
		if r.Job.Key().Compare(key) < 0 {
			places += r.Job.Key().String() + r.Where()
		}
	}
	return places
}

// checkHardware compares the master's bookings with the simulator's own file.
func (w *world) checkHardware(t *rapid.T) {
	machine, err := w.hardware.Read()
	if err != nil {
		t.Fatal(err)
	}
	if !w.managed && machine.MIGCalls > 0 {
		t.Fatalf("static MIG made %d changing calls", machine.MIGCalls)
	}
	exists := map[string]string{}
	for i, g := range machine.GPUs {
		if !g.MIG {
			exists[fmt.Sprint(i)] = g.UUID + " <nil> 0"
		}
		for _, in := range g.Instances {
			for _, c := range in.Computes {
				exists[c.UUID] = fmt.Sprint(g.UUID, " ", in.Place, " ", c.Slices)
			}
		}
	}
	holders, sharers := map[string]job.ID{}, map[string]*job.Job{}
	for _, booking := range w.state.Host("h").Bookings {
		j := booking.Job
		for _, d := range w.devices[j.Key()] {
			grant := shareOf(j).Grants[d.Grant]
			if booked := fmt.Sprint(grant.GPU, " ", grant.Place, " ", grant.CI); exists[d.Visible] != booked {
				t.Fatalf("job %d has %s booked, and its device is %q", j.ID, booked, exists[d.Visible])
			}
			if other := holders[d.Visible]; other == j.ID || other != 0 && grant.Place != nil {
				t.Fatalf("jobs %d and %d have the device %s", other, j.ID, d.Visible)
			}
			memory := fmt.Sprint(grant.GPU, grant.Place)
			if other := sharers[memory]; other != nil && other != j && (!strings.Contains(j.Spec.Written("gpu"), "mode=shared") ||
				!strings.Contains(other.Spec.Written("gpu"), "mode=shared") || grant.Place != nil && other.Spec.User != j.Spec.User) {
				t.Fatalf("jobs %d and %d share %s", other.ID, j.ID, memory)
			}
			holders[d.Visible], sharers[memory] = j.ID, j
		}
	}
	// What no job holds must have been there from the start.
	for _, g := range machine.GPUs {
		for _, in := range g.Instances {
			if held := sharers[fmt.Sprint(g.UUID, &in.Place)] != nil; !held && (len(in.Computes) != 1 || in.Computes[0].Serial > w.initial[g.UUID]) {
				t.Fatalf("%v was left behind", in.Place)
			}
		}
	}
}

func TestPlacementsAreLegalAndMatchTheHardware(t *testing.T) {
	for _, model := range mig.Models() {
		t.Run(model.Name, func(t *testing.T) {
			t.Parallel()
			dir, err := os.MkdirTemp("/dev/shm", "basalt-test-") // the simulator rewrites its file for every change
			if err != nil {
				dir = t.TempDir()
			}
			defer os.RemoveAll(dir)
			rapid.Check(t, func(t *rapid.T) {
				w := newWorld(t, filepath.Join(dir, "gpus"), model)
				defer func() { go w.gpus.Close() }()
				t.Repeat(map[string]func(*rapid.T){
					"submit": w.submit, "submit more": w.submit, "end": w.endOne,
					"restart lim": w.restartLim, "restart a master": w.restartMaster, "": w.settle,
				})
				for len(w.devices) > 0 {
					w.endOne(t)
					w.settle(t)
				}
				for j := range w.state.Unfinished() {
					if sched.Impossible(w.state, j.Spec) == "" {
						t.Fatalf("%s waits on an idle host, and is not called impossible", j.Spec.Written("gpu"))
					}
				}
			})
		})
	}
}
