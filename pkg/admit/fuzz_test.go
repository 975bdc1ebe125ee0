package admit

import (
	"bytes"
	"io/fs"
	"path"
	"strings"
	"testing"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

func cluster(queues string) *state.State {
	files := map[string]string{
		"lsf.conf":        "LSF_MASTER_LIST=a\nLSF_MANAGE_MIG=Y\n",
		"lsf.shared":      "Begin Cluster\nClusterName\nlab\nEnd Cluster\n",
		"lsf.cluster.lab": "Begin Host\nHOSTNAME model type server\na ! ! 1\nb ! ! 1\nEnd Host\n",
		"lsb.queues":      "Begin Queue\nQUEUE_NAME = q\n" + queues + "\nEnd Queue\n",
	}
	config, _ := conf.Load(func(name string) ([]byte, error) {
		if content, ok := files[path.Base(name)]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	}, "/c")
	if config == nil {
		return nil
	}
	s, model := state.New(), mig.Models()[0]
	s.Do(1, state.Command{Configure: config})
	for _, name := range []string{"a", "b"} {
		s.Do(1, state.Command{Report: &state.Report{Host: name, Inventory: &host.Inventory{
			CPUs: 4, MemoryMiB: 8192, Threads: []host.Thread{{}, {CPU: 1, Core: 1}},
			GPUs: []host.GPU{{UUID: name + "0", MemoryMiB: 40960, MIG: true, Profiles: model.Profiles}, {UUID: name + "1", Index: 1, MemoryMiB: 40960}},
		}}})
	}
	return s
}

// Whatever a queue and a user ask for, a master must not panic over it, and must be able to restart afterwards.
func FuzzAJobFromItsOptionsToItsPlace(f *testing.F) {
	f.Add("", "J a[1-9:2,20]%2\ngpu num=2:mig=4/2:gmem=10G\nn 1,3\nW 1:30\nM 2GB")
	f.Add("GPU_REQ = num=1/task:mode=shared:gtile=!\nEXCLUSIVE = Y", "R select[mem>1 && hname!='a'] order[-slots] span[ptile=1] same[model]\nn 2\nx ")
	f.Add("RES_REQ = rusage[mem=10:duration=2]\nRUN_WINDOW = 20-8", "R 1*{rusage[ngpus_physical=1]} + {affinity[core(1)]}\nm a+1 others\nn 3")
	f.Add("TASKLIMIT = 1 2 8\nRUNLIMIT = 10 60", "R {rusage[mem=4G/task]} || {span[stripe]}\nQ all ~1 EXCLUDE(2)\nnnodes 2")
	f.Add("HOSTS = all ~b\nRESRSV_LIMIT = [mem=1,9]", "w done(1) || !exit(1, > 1) && numrun(1, *)\nti \nb @5\nsp 3\nwa USR1\nwt 1")
	f.Fuzz(func(t *testing.T, queue, lines string) {
		s := cluster(queue)
		if s == nil {
			return
		}
		var options []job.Option
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, " ")
			options = append(options, job.Option{Name: name, Value: value})
		}
		context := Context{State: s, Now: 1, Owner: conf.Person{Name: "ann"}, Past: func(job.ID, string) ([]*job.Job, error) { return nil, nil }}
		for _, options := range [][]job.Option{{{Name: "J", Value: "first[1-2]"}}, options, options} {
			if result, err := Resolve(context, job.Spec{User: "ann", FromHost: "a", Command: "true", Options: options}); err == nil {
				s.Do(2, state.Command{Submit: &state.Submit{Spec: result.Spec, Held: result.Held}})
				sched.Impossible(s, result.Spec)
			}
		}
		in := sched.Input{State: s, Load: func(string) *host.Load { return &host.Load{MemoryMiB: 8192} }}
		scheduler := &sched.Scheduler{}
		plan := scheduler.Plan(in)
		s.Do(3, state.Command{Dispatch: &plan.Dispatch})
		for j := range s.Unfinished() {
			sched.NewExplainer(in, scheduler.Outlook()).Reasons(j)
		}
		var saved, again bytes.Buffer
		_ = s.Save(&saved) // a buffer takes everything
		loaded, err := state.Load(bytes.NewReader(saved.Bytes()))
		if err != nil || loaded.Save(&again) != nil || !bytes.Equal(saved.Bytes(), again.Bytes()) {
			t.Fatalf("the state does not survive a restart: %v", err)
		}
	})
}
