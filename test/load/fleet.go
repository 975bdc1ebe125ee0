package main

import (
	"errors"
	"io"
	"net"
	"net/rpc"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/trust"
)

// maxLinks keeps each process within a usual limit on open files.
const maxLinks = 15_000

func fleetCount() int { return (hostCount()**masters + maxLinks - 1) / maxLinks }

// Fleet is the hosts that one process plays. Its exported methods are called over net/rpc.
type Fleet struct {
	settings *conf.Settings
	hosts    []*fakeHost
	ports    [3]struct {
		sync.Mutex
		openAt time.Time
	}
	next int // the host on which a job ends next

	mu     sync.Mutex
	reign  api.Reign
	linked map[*fakeHost]bool // in that reign
	news   News
}

// News is what has happened since it was last taken.
type News struct {
	Term     uint64
	Linked   int // hosts whose first report the leader of that term has committed
	Starts   []time.Time
	Refills  []time.Duration
	LastLink time.Time
}

type pipes struct {
	io.ReadCloser
	io.Writer
}

// serveFleet returns when its parent closes the pipe.
func serveFleet() error {
	debug.SetGCPercent(200)
	settings, _, err := client.ReadSettings(client.EnvDir())
	if err != nil {
		return err
	}
	f := &Fleet{settings: settings, linked: map[*fakeHost]bool{}}
	for number := *part; number < hostCount(); number += fleetCount() {
		inventory := inventoryOf(number)
		h := &fakeHost{fleet: f, inventory: codec.Marshal(inventory), load: codec.Marshal(loadOf(inventory))}
		if h.keys, err = trust.Load(settings.Dirs(hostName(number)).Keys(), trust.Host); err != nil {
			return err
		}
		f.hosts = append(f.hosts, h)
	}
	if err := rpc.Register(f); err != nil {
		return err
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

// awaitMaster returns once its port is open, or lately was.
func (f *Fleet) awaitMaster(name string) {
	port := &f.ports[slices.Index(f.settings.Policy.Masters, name)]
	port.Lock()
	defer port.Unlock()
	for time.Since(port.openAt) > 100*time.Millisecond {
		if conn, err := net.Dial("tcp", f.settings.MasterAddress(name)); err == nil {
			conn.Close()
			port.openAt = time.Now()
		} else {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (f *Fleet) noteLink(h *fakeHost, reign api.Reign) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reign.Before(reign) {
		f.reign = reign
		clear(f.linked)
	}
	if f.reign == reign && !f.linked[h] {
		f.linked[h], f.news.LastLink = true, time.Now()
	}
}

func (f *Fleet) noteStart(firstHost bool, freedAt time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if firstHost {
		f.news.Starts = append(f.news.Starts, time.Now())
	}
	if !freedAt.IsZero() {
		f.news.Refills = append(f.news.Refills, time.Since(freedAt))
	}
}

// TakeNews empties the lists.
func (f *Fleet) TakeNews(_ int, news *News) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.news.Term, f.news.Linked = f.reign.Term, len(f.linked)
	*news, f.news.Starts, f.news.Refills = f.news, nil, nil
	return nil
}

// Boot has the hosts connect, so many a second.
func (f *Fleet) Boot(rate int, _ *int) error { //nolint:unparam // as net/rpc wants it
	paced(len(f.hosts), rate, func(i int) {
		for _, master := range f.settings.Policy.Masters {
			go f.hosts[i].court(master)
		}
		go f.hosts[i].reportLoad()
	})
	return nil
}

func paced(count, rate int, do func(i int)) {
	for i, began := 0, time.Now(); i < count; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(rate))))
		do(i)
	}
}

// Numbers is the jobs from one number to before another.
type Numbers struct{ From, To int }

// Submit submits the jobs of this fleet's part of the users. Each is a job of its own, and a user sends some at a time.
func (f *Fleet) Submit(jobs Numbers, _ *int) error {
	const submitters, batchSize = 8, 50
	failures, users := make([]error, submitters), userCount()
	var all sync.WaitGroup
	for i := range submitters {
		all.Go(func() {
			for from := jobs.From; from < jobs.To; from += users * batchSize {
				for user := *part + i*fleetCount(); user < users && failures[i] == nil; user += submitters * fleetCount() {
					failures[i] = f.hosts[i%len(f.hosts)].submit(from+user, min(from+users*batchSize, jobs.To), users)
				}
			}
		})
	}
	all.Wait()
	return errors.Join(failures...)
}

// Ends asks for the ends of jobs.
type Ends struct {
	Count, Rate int
	Timed       bool // each frees a MIG slice, whose refill is timed
}

// End ends jobs on one host after another, and says how many there were.
func (f *Fleet) End(ends Ends, ended *int) error { //nolint:unparam // as net/rpc wants it
	paced(ends.Count, ends.Rate, func(int) {
		for range f.hosts {
			if f.next++; f.hosts[f.next%len(f.hosts)].endOldest(ends.Timed) {
				*ended++
				return
			}
		}
	})
	return nil
}

// Pad lengthens the raft log and leaves the state as it is, by reporting the end of a run that never was.
func (f *Fleet) Pad(bytes int, _ *int) error {
	h := f.hosts[0]
	h.mu.Lock()
	defer h.mu.Unlock()
	h.send(encodedReport{Runs: []job.Progress{{End: &job.End{Reason: job.Reason(strings.Repeat("x", bytes))}}}})
	return nil
}
