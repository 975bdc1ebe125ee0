package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/host"
)

// A certification has two halves that come in either order: the leader's order, which says that the GPU
// is idle, and the stream of the command that waits for it. It runs once it has both, and while the stream lasts.
// The GPU takes no job until its result is reported, which is only after its layout has been put back.

// commandPatience is how long an order waits for its command.
const commandPatience = 5 * time.Second

var (
	errCommandLeft = errors.New(api.CommandLeft)
	errNoCommand   = errors.New("no command was waiting for it")
	errSuperseded  = errors.New("another command has taken its place")
	errRestarted   = errors.New("lim was restarted")
)

// certifier keeps the latest certification of each GPU.
type certifier struct {
	agent  *agent
	mu     sync.Mutex
	latest map[string]*certification // by UUID
}

func newCertifier(a *agent) *certifier {
	return &certifier{agent: a, latest: map[string]*certification{}}
}

// certification is one attempt at one GPU.
type certification struct {
	*agent
	api.Certification
	ordered, watched, superseded *event
	ended, over                  *event // the command has had its answer; the result has been reported
	stopped                      context.Context
	stop                         context.CancelCauseFunc

	// Only its own goroutine uses these.
	found  *host.GPU // as it was at the start
	warned map[string]bool

	newsMu  sync.Mutex
	told    []api.CertifyNews
	changed *event // happens with the next news
}

// event happens at most once.
type event struct {
	once sync.Once
	done chan struct{}
}

func newEvent() *event { return &event{done: make(chan struct{})} }

func (e *event) happen() { e.once.Do(func() { close(e.done) }) }

func (e *event) happened() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// begin runs a certification after the GPU's last is over. The caller holds the lock.
func (r *certifier) begin(name api.Certification, run func(*certification)) *certification {
	c := &certification{
		agent: r.agent, Certification: name, warned: map[string]bool{}, changed: newEvent(),
		ordered: newEvent(), watched: newEvent(), superseded: newEvent(), ended: newEvent(), over: newEvent(),
	}
	c.stopped, c.stop = context.WithCancelCause(context.Background())
	before := r.latest[name.GPU]
	r.latest[name.GPU] = c
	go func() {
		before.supersede()
		run(c)
		c.over.happen()
		c.report()
	}()
	return c
}

// supersede returns once the certification has let go of its GPU. c may be nil.
func (c *certification) supersede() {
	if c != nil {
		c.stop(errSuperseded)
		c.superseded.happen()
		<-c.over.done
	}
}

// take reports whether an order is for a certification, and if so sees to it.
// Any other order first ends the GPU's certification, since the GPU opens when that order is done.
func (r *certifier) take(order host.GPUIntent) bool {
	r.mu.Lock()
	c := r.latest[order.GPU]
	if order.Task != host.Certify {
		r.mu.Unlock()
		if c != nil && (c.Attempt < order.Attempt || c.ordered.happened()) {
			c.supersede()
		}
		return false
	}
	defer r.mu.Unlock()
	if c == nil || c.Attempt != order.Attempt {
		c = r.begin(api.Certification{GPU: order.GPU, Attempt: order.Attempt}, (*certification).run)
	}
	c.ordered.happen()
	if c.over.happened() { // a new leader sends the order again if it has not heard the result
		c.report()
	}
	return true
}

func (c *certification) report() {
	result := host.GPUIntent{GPU: c.GPU, Attempt: c.Attempt, Task: host.Certify, Failure: c.failure()}
	slog.Info("a certification is over", "gpu", c.GPU, "failure", result.Failure)
	c.mu.Lock()
	c.modeResults = append(c.modeResults, result)
	c.mu.Unlock()
	c.news.Ring()
}

// failure is empty if the GPU has passed.
func (c *certification) failure() string {
	news, _ := c.newsFrom(0)
	for _, n := range news {
		if n.End != nil {
			return n.End.Stopped
		}
		if n.Step.Check.Verdict == host.Broken {
			return fmt.Sprintf("%s: %s", n.Step.Check.Step, n.Step.Check.Finding)
		}
	}
	return ""
}

func (c *certification) tell(step api.CertifyStep) { c.publish(api.CertifyNews{Step: &step}) }

func (c *certification) end(end api.CertifyEnd) {
	c.publish(api.CertifyNews{End: &end})
	c.ended.happen()
}

func (c *certification) publish(news api.CertifyNews) {
	c.newsMu.Lock()
	defer c.newsMu.Unlock()
	c.told = append(c.told, news)
	c.changed.happen()
	c.changed = newEvent()
}

func (c *certification) newsFrom(first int) (news []api.CertifyNews, changed *event) {
	c.newsMu.Lock()
	defer c.newsMu.Unlock()
	return slices.Clone(c.told[first:]), c.changed
}

// follow serves a command's stream.
func (r *certifier) follow(conn net.Conn, name api.Certification) error {
	r.mu.Lock()
	c := r.latest[name.GPU]
	if c == nil || c.Attempt < name.Attempt || c.Attempt > name.Attempt && c.over.happened() {
		c = r.begin(name, (*certification).run)
	}
	r.mu.Unlock()
	if c.Attempt != name.Attempt {
		return errSuperseded
	}
	c.watched.happen()
	go func() {
		_, _ = conn.Read(make([]byte, 1)) // a byte and the end of the stream mean the same
		c.stop(errCommandLeft)
	}()
	err := answer(conn, api.Pass{})
	for sent := 0; err == nil; {
		news, changed := c.newsFrom(sent)
		for _, n := range news {
			err = codec.Write(conn, api.Reply{Result: codec.Marshal(n)})
			if n.End != nil || err != nil {
				return err
			}
		}
		sent += len(news)
		<-changed.done
	}
	return err
}
