package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/host"
)

// Certifier has one GPU certified. It takes an administrator.
type Certifier struct {
	*Client
	Host string
	GPU  int
	// Waiting is told what the GPU waits for, and Step of each step that is over.
	Waiting func(obstacle string)
	Step    func(api.CertifyStep)

	told []api.CertifyStep
}

// reopenPatience is how long the masters may take to hear that a certification is over.
const reopenPatience = 10 * time.Second

// Run returns once the GPU is as it was found, or cannot be made so. Ending ctx stops the trials, and Run still waits for that.
func (c *Certifier) Run(ctx context.Context) (end api.CertifyEnd, err error) {
	lim, format, err := c.lim(ctx, c.Host)
	if err == nil {
		err = api.CheckCertifiable(lim, format) // a master of an earlier build would not
	}
	if err != nil {
		return end, err
	}
	// From here on lim must be reached, whatever the caller does, since only lim opens the GPU again.
	lasting := context.WithoutCancel(ctx)
	pending, err := Call(lasting, c.Client, api.ChangeGPUs, api.GPUChange{Host: c.Host, GPUs: []int{c.GPU}, Task: host.Certify})
	if err != nil {
		return end, err
	}
	task := pending[0]
	wanted, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go c.watch(wanted, task, stop)
	end, err = c.follow(lasting, wanted, api.Certification{GPU: task.GPU, Attempt: task.Attempt})
	if err != nil {
		return end, fmt.Errorf("the certification cannot be followed: %w; lim puts the GPU back once it runs", err)
	}
	if cause := context.Cause(wanted); end.Stopped == api.CommandLeft && cause != nil && ctx.Err() == nil {
		end.Stopped = cause.Error()
	}
	stop(nil)
	if !end.Unrestored {
		brief, cancel := context.WithTimeout(lasting, reopenPatience)
		defer cancel()
		_ = c.awaitGPUs(brief, c.Host, []host.GPUIntent{task}, func(GPUProgress) {}) // the outcome is known already
	}
	return end, nil
}

// lim returns how a host's lim stands, if it is up, and the format that the cluster writes.
func (c *Client) lim(ctx context.Context, name string) (lim api.Daemon, format int, err error) {
	list, err := c.Survey(ctx, name)
	switch {
	case err != nil:
		return lim, 0, err
	case len(list.Lims) != 1 || list.Lims[0].Host != name:
		return lim, 0, fmt.Errorf("%s is not the name of one host; lshosts lists them", name)
	case !list.Lims[0].Up:
		return lim, 0, fmt.Errorf("%s: %w", name, ErrLimDown)
	}
	return list.Lims[0], list.Format, nil
}

// watch calls stop if the masters no longer have the task, since its order would then never come.
func (c *Certifier) watch(ctx context.Context, task host.GPUIntent, stop context.CancelCauseFunc) {
	// The stream does not need the masters, so an outage of theirs stops nothing.
	_ = c.awaitGPUs(ctx, c.Host, []host.GPUIntent{task}, func(p GPUProgress) {
		if p.Done {
			stop(api.Errorf("%s", cmp.Or(p.Failure, "another command has taken its place")))
		} else {
			c.Waiting(p.Obstacle)
		}
	})
}

// follow reads lim's news, and asks it to stop once wanted has ended. It takes up a stream that breaks.
func (c *Certifier) follow(ctx, wanted context.Context, name api.Certification) (api.CertifyEnd, error) {
	for {
		conn, err := c.Attach(ctx, api.Attachment{Purpose: api.ToHost, Host: c.Host, Errand: &api.Errand{Certify: &name}})
		if err != nil {
			return api.CertifyEnd{}, err
		}
		forget := context.AfterFunc(wanted, func() { _, _ = conn.Write([]byte{0}) }) // a stream that has broken stops it too
		news := readPart[api.CertifyNews](conn)
		for i := 0; news.result.Step != nil; i++ {
			c.tellOnce(i, *news.result.Step)
			news = readPart[api.CertifyNews](conn)
		}
		forget()
		conn.Close()
		if news.result.End != nil {
			return *news.result.End, nil
		}
		if refusal, refused := errors.AsType[*api.Error](news.err); refused {
			return api.CertifyEnd{}, refusal
		}
	}
}

// tellOnce leaves out what a stream repeats of the one before.
func (c *Certifier) tellOnce(position int, step api.CertifyStep) {
	if position >= len(c.told) || c.told[position] != step {
		c.told = append(c.told[:position], step)
		c.Step(step)
	}
}

// Capture returns the file that records what NVML says of a host. It takes an administrator.
func (c *Client) Capture(ctx context.Context, name string) ([]byte, error) {
	lim, _, err := c.lim(ctx, name)
	if err == nil {
		err = api.CheckLimKnows("--capture", lim)
	}
	if err != nil {
		return nil, err
	}
	pass, err := Call(ctx, c, api.Attach, api.Attachment{Purpose: api.ToHost, Host: name, Errand: &api.Errand{Capture: true}})
	if err == nil && len(pass.Capture) == 0 { // a daemon on the way has dropped the field that it does not know
		err = errors.New("the leader or this host's lim is too old for --capture")
	}
	return pass.Capture, err
}
