package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
)

// comeback is longer than a daemon gives a new build to start, so that its failure is seen.
const comeback = 2 * time.Minute

// Survey lists the masters and the lims of some hosts. It waits for a lim that may be just about to connect.
func (c *Client) Survey(ctx context.Context, hosts ...string) (api.DaemonList, error) {
	for {
		list, err := Call(ctx, c, api.Daemons, api.DaemonQuery{Hosts: hosts, Masters: true})
		if err != nil || !slices.ContainsFunc(list.Lims, func(d api.Daemon) bool { return d.Due }) {
			return list, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// AwaitDaemons asks until lacking finds nothing amiss, and else returns what it last found.
func (c *Client) AwaitDaemons(ctx context.Context, query api.DaemonQuery, patience time.Duration, lacking func(api.DaemonList) error) error {
	waiter := *c
	waiter.Patience = patience
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		list, err := Call(ctx, &waiter, api.Daemons, query)
		if err != nil {
			return err
		} else if err = lacking(list); err == nil || time.Since(began) > patience {
			return err
		}
		time.Sleep(pause)
	}
}

// Controller starts, stops or restarts one kind of daemon. It takes an administrator.
type Controller struct {
	*Client
	api.DaemonControl
	// Load returns the package that DaemonControl names, for a host that lacks it.
	Load func() ([]byte, error)
	// Comeback, if set, is how long the outcome is waited for.
	Comeback time.Duration
}

// ErrLimDown is for a host that cannot be told anything.
var ErrLimDown = errors.New("its lim is down or out of reach; lsadmin limstartup starts it")

// AtOnce is how many hosts are worked on together.
const AtOnce = 64

// Each calls do with 0 to n-1, AtOnce at a time.
func Each(n int, do func(int)) {
	var all sync.WaitGroup
	room := make(chan struct{}, AtOnce)
	for i := range n {
		room <- struct{}{}
		all.Go(func() {
			do(i)
			<-room
		})
	}
	all.Wait()
}

// Lims acts on those of a survey, and returns how it went on each. The hosts that the others are reached through come last.
func (c *Controller) Lims(ctx context.Context, list api.DaemonList) []error {
	failures, errands := make([]error, len(list.Lims)), make([]*errand, len(list.Lims))
	ends := c.Verb == api.StopDaemon && c.Service == api.LimService
	Each(len(list.Lims), func(i int) {
		d := list.Lims[i]
		if !d.Up {
			failures[i] = ErrLimDown
		} else if d.Host != list.Here && (!ends || !isMaster(list, d.Host)) {
			failures[i] = c.Do(ctx, d)
		}
	})
	for i, d := range list.Lims {
		switch last := d.Up && (d.Host == list.Here || ends && isMaster(list, d.Host)); {
		case last && ends: // no ticket can be had once the masters stop
			errands[i], failures[i] = c.prepare(ctx, d.Host)
		case last:
			failures[i] = c.Do(ctx, d)
		}
	}
	for _, here := range []bool{false, true} {
		Each(len(errands), func(i int) {
			if errands[i] != nil && (list.Lims[i].Host == list.Here) == here {
				failures[i] = errands[i].proceed()
			}
		})
	}
	return failures
}

func isMaster(list api.DaemonList, host string) bool {
	return slices.ContainsFunc(list.Masters, func(d api.Daemon) bool { return d.Host == host })
}

// Masters restarts some one by one, and calls after with each. The leader comes last, and
// hands over first, which after is told with Leads still set. It stops at the first failure.
func (c *Controller) Masters(ctx context.Context, masters []api.Daemon, after func(api.Daemon) error) error {
	turn := func(d api.Daemon) int { return slices.Index([]bool{!d.Up, !d.Leads, true}, true) }
	for _, d := range slices.SortedStableFunc(slices.Values(masters), func(a, b api.Daemon) int { return turn(a) - turn(b) }) {
		if d.Leads {
			if _, err := Call(ctx, c.Client, api.HandOver, d.Host); err != nil {
				return err
			} else if err := after(d); err != nil {
				return err
			}
		}
		d.Leads = false
		if err := c.Do(ctx, d); err != nil {
			return fmt.Errorf("mbatchd on %s: %w", d.Host, err)
		} else if err := after(d); err != nil {
			return err
		}
	}
	return nil
}

// Do acts on one daemon, and returns once the leader has seen the outcome.
func (c *Controller) Do(ctx context.Context, before api.Daemon) error {
	e, err := c.prepare(ctx, before.Host)
	if err != nil {
		return err
	} else if c.Package != "" && before.Up && before.Build == e.Build {
		return e.conn.Close()
	} else if err := e.proceed(); err != nil {
		return err
	}
	query, after := api.DaemonQuery{Hosts: []string{before.Host}, Masters: c.Service == api.MasterService}, before
	err = c.AwaitDaemons(ctx, query, cmp.Or(c.Comeback, comeback), func(list api.DaemonList) error {
		all := list.Lims
		if query.Masters {
			all = list.Masters
		}
		if i := slices.IndexFunc(all, func(d api.Daemon) bool { return d.Host == before.Host }); i >= 0 {
			after = all[i]
		}
		return c.lacking(before, after)
	})
	if err == nil && c.Verb == api.RestartDaemon && after.Build != e.Build {
		return fmt.Errorf("build %s did not start, so build %s runs again; the daemon's log says why", e.Build, after.Build)
	}
	return err
}

func (c *Controller) lacking(before, after api.Daemon) error {
	switch {
	case c.Verb == api.RestartDaemon && (!after.Up || after.Life == before.Life):
		return errors.New("it has not come back; see its log")
	case c.Service == api.MasterService && !after.CaughtUp:
		return errors.New("it has not caught up with the leader; see badmin masters")
	case c.Verb == api.StopDaemon && c.Service == api.LimService && after.Up && after.Life == before.Life,
		c.Service == api.BatchService && (after.Fault == api.BatchOff) != (c.Verb == api.StopDaemon):
		return errors.New("nothing has changed; see its log")
	}
	return nil
}

// errand is a DaemonControl that a host is ready to act on.
type errand struct {
	conn net.Conn
	api.Readiness
}

func (c *Controller) prepare(ctx context.Context, host string) (*errand, error) {
	conn, err := c.Attach(ctx, api.Attachment{Purpose: api.ToHost, Host: host, Errand: &api.Errand{Control: &c.DaemonControl}})
	if err != nil {
		return nil, err
	}
	e := &errand{conn: conn}
	if err = e.hear(); err == nil && e.Lacks && c.Load != nil {
		err = e.send(c.Load)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return e, nil
}

func (e *errand) hear() error {
	if err := e.conn.SetDeadline(time.Now().Add(comeback)); err != nil {
		return err
	}
	p := readPart[api.Readiness](e.conn)
	if p.err == nil {
		e.Readiness = p.result
	}
	return p.err
}

func (e *errand) send(load func() ([]byte, error)) error {
	content, err := load()
	if err != nil {
		return err
	} else if err := codec.Write(e.conn, len(content)); err != nil {
		return err
	}
	for part := range slices.Chunk(content, 1<<20) {
		if err := e.conn.SetDeadline(time.Now().Add(comeback)); err != nil {
			return err
		} else if _, err := e.conn.Write(part); err != nil {
			return fmt.Errorf("sending the package: %w", err)
		}
	}
	return e.hear()
}

func (e *errand) proceed() error {
	defer e.conn.Close()
	if err := cmp.Or(codec.Write(e.conn, api.None{}), e.hear()); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
