package state_test

import (
	"fmt"
	"strings"
	"testing"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

func TestEachJobHasAChannelOfItsOwn(t *testing.T) {
	hosts := []struct {
		name, domain string
		channels     int
	}{{"a1", "a", 4}, {"a2", "a", 4}, {"b1", "b", 4}, {"lone1", "", 2}, {"lone2", "", 2}, {"plain", "", 0}}
	config := &conf.Config{Queues: []conf.Queue{{Name: "q"}}}
	for _, h := range hosts {
		config.Hosts = append(config.Hosts, conf.Host{Name: h.name, Server: true, Slots: 16})
	}
	s := state.New()
	s.Do(1, state.Command{Configure: config})
	s.Do(1, state.Command{Finalize: &state.Finalize{Format: state.Format4}})
	for _, h := range hosts {
		gpus := []host.GPU{{UUID: h.name, Domain: h.domain, Channels: h.channels}}
		s.Do(1, state.Command{Report: &state.Report{Host: h.name, Inventory: &host.Inventory{GPUs: gpus}}})
	}
	needs, err := resreq.Site{}.Resolve("", resreq.Level{GPU: "num=1:mode=shared"})
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct{ hosts, want string }{
		{"a1", "1"},
		{"a2 b1", "2 2"}, // over two domains
		{"b1", "1"},
		{"a2", "-"}, // half of the domain's are taken
		{"a1 a2", "3 3"},
		{"a1 a2", "0 0"},
		{"a1 a2", "- -"},
		{"lone1", "1"},
		{"lone2 plain", "1 -"},
		{"lone1", "0"},
		{"plain", "-"},
	} {
		placement := state.Placement{Job: job.Key{ID: job.ID(i + 1)}}
		for _, name := range strings.Fields(c.hosts) {
			share := job.Share{Host: name, Tasks: 1, GPU: needs.Alternatives()[0].FirstGPU(), Grants: []job.Grant{{GPU: name, Count: 1}}}
			placement.Shares = append(placement.Shares, share)
		}
		s.Do(1, state.Command{Submit: &state.Submit{Spec: &job.Spec{User: "ann", Queue: "q", Tasks: len(placement.Shares), Needs: needs}}})
		s.Do(1, state.Command{Dispatch: &state.Dispatch{Placements: []state.Placement{placement}}})
		j := s.Job(placement.Job)
		if !j.Booked() {
			t.Fatalf("job %d is not booked", i+1)
		}
		var got []string
		for _, share := range j.Allocation.Shares {
			channel := "-"
			if number := share.Grants[0].Channel; number != nil {
				channel = fmt.Sprint(*number)
			}
			got = append(got, channel)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("job %d on %s has %v, and not %s", i+1, c.hosts, got, c.want)
		}
	}
}
