package master

import (
	"errors"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// The bounds on the memory that one user's calls hold on the leader, from all hosts together.
const (
	maxUserCallBytes = 256 << 20 // of requests, each with callOverhead
	callOverhead     = 8 << 10
	maxUserOutlets   = 8
	// stalledAnswer is longer than a command waits for its pager, before it takes the rest into its own memory.
	stalledAnswer = 8 * time.Second
	// shortAnswer fits into any connection's buffers, and so needs no outlet.
	shortAnswer = 64 << 10
	// maxPartWeight ends a part of a listing early, if its jobs are large.
	maxPartWeight = 1 << 20
)

// errNoOutlet abandons a call before any of its answer has been sent.
var errNoOutlet = errors.New("no outlet is free")

// withinBounds serves a call within its user's share of memory. One whose answer turns out
// to be long while no outlet is free drops that answer, waits for one, and begins again.
func (c *call) withinBounds(serve func() error) error {
	user, weight := c.Caller.User, callOverhead+len(c.Request.Args)
	if !c.inFlight.TryTake(user, weight) {
		return &api.Error{Message: "you have more calls under way than the leader takes from one user", Retry: true, Unsent: true}
	}
	defer c.inFlight.Give(user, weight)
	defer c.closeOutlet()
	err := serve()
	if errors.Is(err, errNoOutlet) {
		c.view, c.waitedOn = nil, nil // an old state is memory too
		c.openOutlet()
		err = serve()
	}
	return err
}

func (c *call) openOutlet() { c.outlet = c.outlets.Open(c.Caller.User, c.cutOff) }

func (c *call) closeOutlet() {
	c.outlet.Close()
	c.outlet = nil
}

func (c *call) cutOff() { go c.stream.Close() }

// deliver sends one part of an answer.
func (c *call) deliver(reply api.Reply) (err error) {
	// A Watch never ends, and has bounds of its own.
	long := (reply.More || len(reply.Result) > shortAnswer) && c.Request.Method != string(api.Watch)
	if long && c.outlet == nil {
		c.outlet = c.outlets.TryOpen(c.Caller.User, c.cutOff)
		if c.outlet == nil {
			return errNoOutlet
		}
	}
	c.aside(func() {
		err = c.outlet.Write(func() error { return codec.Write(patient(c.stream), &reply) })
	})
	return err
}

// weightInAnswer estimates the bytes of a whole record. Unlike in the state, an element has a spec of its own there.
func weightInAnswer(j *job.Job) int {
	const perHost, perRange = 64, 16
	weight := int(state.Weight(&job.Job{Spec: j.Spec, Events: j.Events})) + perRange*len(j.Indices)
	if j.Allocation != nil {
		weight += perHost * len(j.Allocation.Shares)
	}
	return weight
}
