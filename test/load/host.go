package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/trust"
)

// loadPeriod is that of a real lim.
const loadPeriod = 5 * time.Second

// fakeHost is a lim whose jobs start at once, and run until they are told to end.
type fakeHost struct {
	fleet *Fleet
	keys  *trust.Credentials
	// What a real host would encode on its own cores.
	inventory, load codec.Raw

	mu      sync.Mutex
	reign   api.Reign
	link    *daemon.HostLink // to the leader
	runs    []fakeRun        // oldest first
	freedAt time.Time        // of the slice whose refill is being timed
}

// encodedReport is an api.Report, and sparseOrders is api.Orders less what no fake host reads.
type (
	encodedReport struct {
		Inventory codec.Raw      `cbor:"1,keyasint,omitempty"`
		Load      codec.Raw      `cbor:"2,keyasint,omitempty"`
		Runs      []job.Progress `cbor:"3,keyasint,omitempty"`
		Usage     []api.RunUsage `cbor:"4,keyasint,omitempty"`
	}
	sparseOrders struct {
		api.Orders
		Start []struct {
			Run  job.RunID `cbor:"1,keyasint"`
			Spec struct {
				Dir string `cbor:"8,keyasint"`
			} `cbor:"2,keyasint"`
			Share job.Share       `cbor:"3,keyasint"`
			Hosts []api.HostTasks `cbor:"4,keyasint"`
		} `cbor:"4,keyasint"`
	}
)

type fakeRun struct {
	job.Progress
	sliced bool
}

// handshakes keeps the hosts from timing each other out, which real ones, with cores of their own, cannot.
var handshakes = make(chan struct{}, 256)

// court keeps a connection to one master. All hosts share one machine's cores, so they do not each keep trying one that is down.
func (h *fakeHost) court(master string) {
	for ; ; time.Sleep(rand.N(2 * time.Second)) {
		h.fleet.awaitMaster(master)
		handshakes <- struct{}{}
		link, err := daemon.DialLink(context.Background(), h.keys, api.MasterAddress{Name: master, Address: h.fleet.settings.MasterAddress(master)})
		if <-handshakes; err == nil {
			h.serve(link)
			link.Close()
		}
	}
}

// serve returns once the link has failed.
func (h *fakeHost) serve(link *daemon.HostLink) {
	var welcome api.Welcome
	if codec.Write(link, api.Hello{Version: api.Version}) != nil || codec.Read(link, api.MaxReply, &welcome) != nil ||
		welcome.Error != nil || !h.follow(link, welcome.Reign) {
		return
	}
	for first := true; ; first = false {
		var orders sparseOrders
		if codec.Read(link, api.MaxReply, &orders) != nil {
			return
		}
		if h.obey(orders); first {
			h.fleet.noteLink(h, welcome.Reign)
		}
	}
}

func (h *fakeHost) follow(link *daemon.HostLink, reign api.Reign) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if reign.Before(h.reign) {
		return false
	} else if h.link != nil {
		h.link.Close()
	}
	h.reign, h.link = reign, link
	everything := h.loadReport()
	everything.Inventory = h.inventory
	for _, r := range h.runs {
		everything.Runs = append(everything.Runs, r.Progress)
	}
	h.send(everything)
	return true
}

// send needs the lock. What is lost comes again on the next link.
func (h *fakeHost) send(report encodedReport) {
	if h.link != nil && codec.Write(h.link, report) != nil {
		h.link.Close()
	}
}

func (h *fakeHost) loadReport() encodedReport {
	report := encodedReport{Load: h.load}
	for _, r := range h.runs {
		report.Usage = append(report.Usage, api.RunUsage{Run: r.Run, Usage: usage})
	}
	return report
}

var usage = job.Usage{CPUMillis: 1000, MemoryKiB: 1 << 20, PeakKiB: 1 << 20, MeanKiB: 1 << 20, Processes: 1, Threads: 4, PIDs: []int{4242}}

func (h *fakeHost) reportLoad() {
	for time.Sleep(rand.N(loadPeriod)); ; time.Sleep(loadPeriod) {
		h.mu.Lock()
		h.send(h.loadReport())
		h.mu.Unlock()
	}
}

func (h *fakeHost) obey(orders sparseOrders) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if orders.Reign != h.reign {
		return
	}
	h.runs = slices.DeleteFunc(h.runs, func(r fakeRun) bool { return slices.Contains(orders.Forget, r.Run) })
	var report encodedReport
	for _, start := range orders.Start {
		r := fakeRun{Progress: job.Progress{Run: start.Run, Start: &job.Start{PID: 4242, Home: start.Spec.Dir, Dir: start.Spec.Dir}}}
		for i, grant := range start.Share.Grants {
			device := job.Device{Grant: i, Visible: grant.GPU}
			if grant.Place != nil {
				r.sliced, device.Instance, device.Compute = true, uint32(1+grant.Place.Start), mig.Compute{Slices: grant.CI, UUID: grant.GPU}
			}
			r.Start.Devices = append(r.Start.Devices, device)
		}
		h.runs, report.Runs = append(h.runs, r), append(report.Runs, r.Progress)
		h.fleet.noteStart(start.Hosts[0].Host == start.Share.Host, h.freedAt)
		h.freedAt = time.Time{}
	}
	for _, steer := range orders.Steer {
		if i := slices.IndexFunc(h.runs, func(r fakeRun) bool { return r.Run == steer.Run }); i >= 0 && steer.Steering.Kill != "" {
			report.Runs = append(report.Runs, h.runs[i].end(steer.Steering.Kill))
		}
	}
	if len(report.Runs) > 0 {
		h.send(report)
	}
}

func (r *fakeRun) end(reason job.Reason) job.Progress {
	if r.End == nil {
		r.End = &job.End{At: job.At(time.Now()), Reason: reason, Usage: usage}
	}
	return r.Progress
}

// endOldest ends a run, if there is one. With timed it is one on a MIG slice, and the next start here is its refill.
func (h *fakeHost) endOldest(timed bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.runs, func(r fakeRun) bool { return r.End == nil && (r.sliced || !timed) })
	if h.freedAt = (time.Time{}); i < 0 {
		return false
	} else if timed {
		h.freedAt = time.Now()
	}
	h.send(encodedReport{Runs: []job.Progress{h.runs[i].end("")}})
	return true
}

// submit sends some jobs of one user: every so many, from one number to before another.
func (h *fakeHost) submit(from, to, step int) error {
	caller := userOf(from)
	batch := api.Batch{Env: environmentOf(caller)}
	for number := from; number < to; number += step {
		batch.Jobs = append(batch.Jobs, api.BatchJob{Submission: jobOf(number)})
	}
	for len(batch.Jobs) > 0 {
		taken, err := call(h, caller, api.SubmitBatch, batch)
		if err != nil {
			return err
		}
		batch.Jobs = batch.Jobs[len(taken):]
	}
	return nil
}

// call makes a call for a user, as lim relays one.
func call[Args, Result any](h *fakeHost, caller api.Caller, method api.Method[Args, Result], args Args) (result Result, err error) {
	request := api.Request{Version: api.Version, Method: string(method), ID: client.NewID(), Args: codec.Marshal(args)}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		var reply api.Reply
		if reply, err = h.relay(api.Call{Caller: caller, Request: request}); err == nil && reply.Error == nil {
			err = codec.Unmarshal(reply.Result, &result)
			break
		} else if err == nil {
			if err = reply.Error; !reply.Error.Retry {
				break
			}
		}
	}
	return result, err
}

func (h *fakeHost) relay(c api.Call) (reply api.Reply, err error) {
	h.mu.Lock()
	link := h.link
	h.mu.Unlock()
	stream, err := link.Call()
	if err != nil {
		return reply, err
	}
	defer stream.Close()
	if err = codec.Write(stream, c); err == nil {
		err = codec.Read(stream, api.MaxReply, &reply)
	}
	return reply, err
}
