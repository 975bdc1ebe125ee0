package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/btree"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// Switch turns an administrator's switch on or off for some hosts or queues.
type Switch struct {
	Switch  conf.Switch `cbor:"1,keyasint,omitempty"`
	On      bool        `cbor:"2,keyasint,omitempty"`
	Names   []string    `cbor:"3,keyasint,omitempty"`
	Comment string      `cbor:"4,keyasint,omitempty"`
}

func (s *State) flip(c *Switch) {
	for _, name := range c.Names {
		switch q, isQueue := s.queues.Get(name); {
		case c.Switch == conf.HostClosed:
			s.updateHost(name, func(h *Host) { h.Closed, h.Comment = c.On, c.Comment })
			if !c.On {
				s.stepReboot(&RebootStep{Hosts: []string{name}, From: []host.RebootStage{host.Failed}})
			}
		case c.Switch == conf.HostOutsideWindow:
			s.updateHost(name, func(h *Host) { h.OutsideWindow = c.On })
		case isQueue:
			*map[conf.Switch]*bool{
				conf.QueueClosed: &q.Closed, conf.QueueInactive: &q.Inactive, conf.QueueOutsideWindow: &q.OutsideWindow, conf.QueuePaused: &q.Paused,
			}[c.Switch] = c.On
			s.queues.Set(name, q)
			if s.changes.Waiting = true; c.Switch == conf.QueuePaused {
				s.pause(name, c.On)
			}
		}
	}
}

func (s *State) pause(queue string, paused bool) {
	for _, j := range slices.Collect(s.Placed()) {
		if j.Spec.Queue == queue {
			s.update(j, func(j *job.Job) { j.Paused = paused })
		}
	}
}

func (s *State) updateHost(name string, change func(*Host)) {
	if h := s.Host(name); h != nil {
		next := *h
		change(&next)
		s.setHost(&next)
		s.changes.Freed = append(s.changes.Freed, name)
	}
}

func (s *State) hostNames() (names []string) {
	for h := range s.Hosts() {
		names = append(names, h.Name)
	}
	return names
}

// configure replaces the configuration, unless that would strand a job.
func (s *State) configure(config *conf.Config) Result {
	hosts, queues := s.hosts.Values(), s.queues.Values()
	hosts = slices.DeleteFunc(hosts, func(h *Host) bool { return config.Host(h.Name) != nil })
	queues = slices.DeleteFunc(queues, func(q Queue) bool { return config.Queue(q.Name) != nil })
	for _, h := range hosts {
		if len(h.Bookings) > 0 {
			return Result{Refusal: fmt.Sprintf("The host %s still has jobs; close it, and remove it once they have ended", h.Name)}
		}
	}
	for _, q := range queues {
		if q.Slots.Total > 0 {
			return Result{Refusal: fmt.Sprintf("The queue %s still has jobs; close it, and remove it once they have ended", q.Name)}
		}
	}

	for _, h := range hosts {
		s.indexRefusals(h.Name, h.Inventory, nil)
		s.hosts.Delete(s.hostPlaces[h.Name])
		s.changes.noteHost(h.Name)
	}
	if len(hosts) > 0 {
		s.changeToken(&TokenChange{}) // drops theirs, which must not come back with them
	}
	for _, q := range queues {
		s.queues.Delete(q.Name)
	}
	s.recount(config)
	s.changes.Reconfigured = true
	return Result{}
}

// adopt makes sure that each configured host and queue has its record.
func (s *State) adopt(config *conf.Config) {
	hosts, places := btree.NewMap[int, *Host](degree), make(map[string]int, len(config.Hosts))
	for place, configured := range config.Hosts {
		h := new(*cmp.Or(s.Host(configured.Name), &Host{Name: configured.Name}))
		h.Conf, places[h.Name] = configured, place
		hosts.Load(place, h)
		s.changes.noteHost(h.Name)
	}
	s.hosts, s.hostPlaces = hosts, places
	for _, configured := range config.Queues {
		q := s.Queue(configured.Name)
		q.Name = configured.Name
		s.queues.Set(q.Name, q)
	}
	s.Config, s.changes.Everywhere, s.hardware = config, true, s.hardware+1
}
