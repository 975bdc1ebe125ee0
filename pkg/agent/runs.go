package agent

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cgroup"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/launch"
	"basalt/pkg/state"
)

// run is one order, from its arrival until the leader says to forget it.
type run struct {
	steered daemon.Bell
	// The agent's lock guards these.
	steering     *api.Steering // nil until this lim is told
	progress     job.Progress
	usage        *job.Usage
	planned      api.Steering // the first
	cgroup       *cgroup.Group
	hasGPUs      bool
	gpuNews      launch.GPUNews
	gpuFailure   string
	endedEarlier bool // than this lim started, so what it finds on the GPUs is no cause
	services     []*service
	record       *launch.Run // set once the run is over, if it was ever written down
}

func (r *run) over() bool { return r.progress.End != nil || r.progress.Declined }

// Progress is how it stands.
func (r *run) Progress() job.Progress { return r.progress }

// Steer passes the latest steering on to its res.
func (r *run) Steer(steering api.Steering) {
	r.steering = &steering
	r.steered.Ring()
}

func (a *agent) add(id job.RunID) *run {
	r := &run{steered: daemon.NewBell(), progress: job.Progress{Run: id}}
	a.runs[id] = r
	return r
}

func (a *agent) obey(orders api.Orders) {
	a.gpus.SetManageMIG(orders.Policy.ManageMIG)
	a.policy.Store(&orders.Policy)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.runs.Obey(orders, func(order api.Start) *run {
		r := a.add(order.Run)
		a.running.Go(func() { a.execute(r, order, orders.Policy, orders.Format) })
		return r
	}, func(r *run) {
		if r.record != nil {
			a.forgotten = append(a.forgotten, r.record)
		}
	})
	if a.modeOrders = append(a.modeOrders, orders.Modes...); len(orders.Modes) > 0 {
		a.modesDue.Ring()
	}
	if len(orders.Forget) > 0 {
		go a.clearSpool()
	}
}

// clearSpool keeps the journal of a run whose GPUs are not cleared up yet, so that a later lim would know.
func (a *agent) clearSpool() {
	a.mu.Lock()
	records := a.forgotten
	a.forgotten = nil
	a.mu.Unlock()
	for _, record := range records {
		if !a.gpus.Owes(record.Order.Run, record.Order.Grants) {
			record.Forget()
			continue
		}
		a.mu.Lock()
		a.forgotten = append(a.forgotten, record)
		a.mu.Unlock()
	}
}

// recover knows what every run holds before any of them lets go of it.
func (a *agent) recover(discovered chan struct{}) error {
	records, err := a.spool.Runs()
	if err != nil {
		return err
	}
	manageMIG := a.settings.Policy.ManageMIG
	for _, record := range records {
		var devices []job.Device
		if record.Plan != nil {
			devices = record.Plan.Devices
		}
		a.gpus.Adopt(record.Order.Run, record.Order.User, record.Order.Grants, &record.Order.Want, devices)
		manageMIG = manageMIG && (record.Order.ManageMIG || len(record.Order.Grants) == 0)
	}
	// Until a leader speaks, MIG is managed only if the file and every order agree.
	a.gpus.SetManageMIG(manageMIG)
	go a.watchGPUs(discovered)
	select {
	case <-discovered:
	case <-time.After(discoveryWait):
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, record := range records {
		if name := record.Order.Service; name != "" {
			a.services[name] = a.newService(name)
			close(a.services[name].ready)
			go a.followService(a.services[name], record)
		}
	}
	for _, record := range records {
		if record.Order.Service == "" {
			a.takeUp(record)
		}
	}
	for name, s := range a.services {
		if s.users == 0 {
			delete(a.services, name)
			a.running.Go(s.close)
		}
	}
	go a.heedGPUs()
	return nil
}

// takeUp follows a run that an earlier lim started. The caller holds the lock.
func (a *agent) takeUp(record *launch.Run) {
	r := a.add(record.Order.Run)
	r.endedEarlier = record.End != nil
	if r.progress.Start = record.Start; record.Plan != nil {
		a.notePlan(r, record.Plan)
		for _, name := range slices.Compact(slices.Sorted(slices.Values(record.Plan.Services))) {
			if s := a.services[name]; s != nil {
				s.users, r.services = s.users+1, append(r.services, s)
			}
		}
	}
	a.running.Go(func() { a.follow(r, record) })
}

// notePlan is called with the lock held.
func (a *agent) notePlan(r *run, plan *launch.Plan) {
	if r.planned, r.cgroup, r.hasGPUs = plan.Steering, plan.Cgroup, len(plan.Devices) > 0; r.hasGPUs {
		a.usageDue.Ring()
	}
}

func (a *agent) execute(r *run, order api.Start, policy api.HostPolicy, format int) {
	booked := launch.Order{Run: order.Run, User: order.Spec.User, Grants: order.Share.Grants, ManageMIG: policy.ManageMIG}
	if want := order.Share.GPU; want != nil {
		booked.Want = *want
	}
	record, err := a.spool.Accept(booked)
	if err != nil {
		a.fail(r, err)
		a.finish(r, nil, nil)
		return
	}
	if err = a.launch(r, record, order, policy); err == nil {
		a.follow(r, record)
		return
	}
	var end *job.End
	_, permanent := errors.AsType[cannotRun](err)
	_, onlyUser := errors.AsType[userFailure](err)
	switch {
	case permanent, onlyUser && format < state.Format4: // which cannot keep one user's jobs off a host
		end = job.NotStarted(job.At(time.Now()), err)
	case onlyUser:
		a.refuse(r, order.Spec, err)
	case !errors.Is(err, errKilled):
		a.fail(r, err)
	}
	record.Follow(a.follower(r)) // with no res, it only clears up
	a.finish(r, record, end)
}

var errKilled = errors.New("killed before it started")

// cannotRun is a failure that another try would not mend.
type cannotRun struct{ error }

// gpuFailure closes a GPU or some of its slices, and not the host.
type gpuFailure struct{ error }

func (a *agent) launch(r *run, record *launch.Run, order api.Start, policy api.HostPolicy) error {
	account, err := a.account(order.Spec.User, order.Spec.Root)
	if err != nil {
		return err
	}
	share := order.Share
	devices, err := a.gpus.Acquire(order.Run, order.Spec.User, share.Grants, &record.Order.Want)
	if err != nil {
		return gpuFailure{err}
	}
	if steering, _ := a.follower(r).Steering(); steering != nil && steering.Kill != "" {
		return errKilled
	}
	wanted := cell{owner: account.UID, slots: share.Tasks, cpus: slices.Concat(share.CPUs...)}
	wanted.memory[0], wanted.memory[1] = launch.MemoryBounds(order.Steering.Limits, !policy.JobMemoryLimit)
	if wanted.access, err = a.gpus.Access(share.Grants, devices); err != nil {
		return err
	}
	var daemons []*service
	if record.Order.Want.MPS != "" {
		if daemons, err = a.joinMPS(r, order, account, devices); err != nil {
			return err
		}
	}
	cell := a.confinement.cell("job."+order.Run.String(), policy.Unenforced, wanted)
	plan, err := a.plan(order, policy, account, devices, daemons, cell)
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.notePlan(r, plan)
	a.mu.Unlock()
	daemon.Debug(api.DebugJobs, "starting a job", "run", order.Run, "user", order.Spec.User, "devices", len(devices), "fenced", cell.fenced())
	return record.Launch(plan, cell)
}

func (a *agent) follower(r *run) launch.Follower {
	return launch.Follower{
		Steered: r.steered,
		Steering: func() (*api.Steering, *launch.GPUNews) {
			a.mu.Lock()
			defer a.mu.Unlock()
			steering := r.steering
			if r.gpuFailure != "" {
				steering = new(*cmp.Or(steering, &r.planned))
				steering.Kill = cmp.Or(steering.Kill, job.TermGPU(r.gpuFailure))
			}
			if !r.hasGPUs {
				return steering, nil
			}
			return steering, new(r.gpuNews)
		},
		Started: func(start *job.Start) { a.advance(r, func() { r.progress.Start = start }) },
		Used: func(usage job.Usage) {
			a.mu.Lock()
			defer a.mu.Unlock()
			r.usage = &usage
		},
	}
}

func (a *agent) follow(r *run, record *launch.Run) {
	launched := record.Launched()
	end := record.Follow(a.follower(r))
	if end == nil && launched {
		a.fail(r, errors.New("res ended before it started the job; lim's log says why"))
	}
	a.finish(r, record, end)
}

// finish reports a run's end once its devices are free. With no end, the job may run elsewhere.
func (a *agent) finish(r *run, record *launch.Run, end *job.End) {
	if record != nil && len(record.Order.Grants) > 0 {
		a.leaveServices(r)
		if fate := a.gpus.Release(record.Order.Run, record.Order.Grants); end != nil && !r.endedEarlier {
			blame(end, fate)
		}
		a.noteStuck()
	}
	daemon.Debug(api.DebugJobs, "a run is over", "run", r.progress.Run, "ran", end != nil)
	a.advance(r, func() { r.record, r.progress.End, r.progress.Declined, r.usage = record, end, end == nil, nil })
}

func (a *agent) advance(r *run, change func()) {
	a.mu.Lock()
	change()
	a.unsent[r.progress.Run] = true
	a.mu.Unlock()
	a.news.Ring()
}

// fail keeps jobs away from what failed, until watch has looked again.
func (a *agent) fail(r *run, err error) {
	a.noteWhy(r, err)
	if _, onlyGPU := errors.AsType[gpuFailure](err); !onlyGPU {
		a.mu.Lock()
		a.fault = err.Error()
		a.mu.Unlock()
	}
	a.trouble.Ring()
}

// noteWhy keeps the reason for which a run is about to be given back, for the job's history.
func (a *agent) noteWhy(r *run, err error) {
	a.mu.Lock()
	r.progress.Why = err.Error()
	id := r.progress.Run
	a.mu.Unlock()
	slog.Warn("cannot start a job", "run", id.String(), "error", err)
}
