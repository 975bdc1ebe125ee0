package test

import (
	"testing"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// stateWithGPUs has one host, with a whole GPU of a model and one in MIG mode, and a queue with fair share.
func stateWithGPUs(t *testing.T, name string, format int) (*state.State, mig.Model) {
	model, err := mig.FindModel(name)
	if err != nil {
		t.Fatal(err)
	}
	config := &conf.Config{
		Policy: conf.Policy{ManageMIG: true}, Hosts: []conf.Host{{Name: "h", Server: true, Slots: 8}},
		Queues: []conf.Queue{{Name: "q", Shares: []conf.Share{{Name: "default", Count: 1}}}},
	}
	config.Params.Shares.History = 5 * time.Hour
	gpus := []host.GPU{{UUID: "whole"}, {UUID: "sliced", Index: 1, MIG: true, Profiles: model.Profiles}}
	s := state.New()
	s.Do(1, state.Command{Configure: config})
	s.Do(1, state.Command{Finalize: &state.Finalize{Format: format}})
	s.Do(1, state.Command{Report: &state.Report{Host: "h", Inventory: &host.Inventory{GPUs: gpus}}})
	return s, model
}

func submitGPUs(t *testing.T, s *state.State, user, request string) *resreq.GPU {
	needs, err := resreq.Site{}.Resolve("", resreq.Level{GPU: request})
	if err != nil {
		t.Fatal(err)
	}
	s.Do(1, state.Command{Submit: &state.Submit{Spec: &job.Spec{User: user, Queue: "q", Tasks: 1, Needs: needs}}})
	return needs.Alternatives()[0].FirstGPU()
}

func TestAllSlicesOfAGPUWeighAsMuchAsAWholeOne(t *testing.T) {
	for model, request := range map[string]string{"A30": "num=4:mig=1/1", "RTX-PRO-6000": "mig=4/4", "H200": "num=7:mig=1/1"} {
		s, _ := stateWithGPUs(t, model, state.Format4)
		submitGPUs(t, s, "ann", "num=1")
		submitGPUs(t, s, "bo", request)
		plan := new(sched.Scheduler).Plan(sched.Input{State: s, Load: func(string) *host.Load { return &host.Load{} }})
		s.Do(1, state.Command{Dispatch: &state.Dispatch{Placements: plan.Placements}})
		whole, sliced := s.Account("q", "ann", 1001).SliceTime, s.Account("q", "bo", 1001).SliceTime
		if whole != 1000*state.SlicesPerGPU || sliced != whole {
			t.Errorf("a second of a whole %s weighs %d, and of all its slices %d", model, whole, sliced)
		}
	}
}

// A master of format 3 may lead and make such a plan, and every master must then do as it does.
func TestAPlainInstanceBesideAllMediaIsRefusedOnlyFromFormat4(t *testing.T) {
	for format, booked := range map[int]bool{3: true, state.Format4: false} {
		s, model := stateWithGPUs(t, "RTX-PRO-6000", format)
		const allMedia, plain = 65, 14
		for i, id := range []uint32{allMedia, plain} {
			profile := mig.Find(model.Profiles, id)
			share := job.Share{
				Host: "h", Tasks: 1, GPU: submitGPUs(t, s, "ann", "mig="+profile.Name),
				Grants: []job.Grant{{GPU: "sliced", Place: new(profile.At(3 * i)), CI: 1, Count: 1}},
			}
			placement := state.Placement{Job: job.Key{ID: job.ID(i + 1)}, Shares: []job.Share{share}}
			s.Do(1, state.Command{Dispatch: &state.Dispatch{Placements: []state.Placement{placement}}})
		}
		if first, second := s.Job(job.Key{ID: 1}).Booked(), s.Job(job.Key{ID: 2}).Booked(); !first || second != booked {
			t.Errorf("in format %d the jobs are booked: %v, %v", format, first, second)
		}
	}
}
