package web

import (
	"cmp"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

type jobJSON struct {
	Job         string     `json:"job" doc:"As it is named in a path: 12, 12[3], or 12[4-9] for elements that are alike"`
	ID          job.ID     `json:"id"`
	Index       int        `json:"index,omitempty" doc:"Of an array's element"`
	Count       int        `json:"count" doc:"How many jobs or elements this stands for"`
	Status      job.Status `json:"status"`
	Name        string     `json:"name"`
	User        string     `json:"user"`
	Queue       string     `json:"queue"`
	Project     string     `json:"project,omitempty"`
	Group       string     `json:"group,omitempty" doc:"Its job group"`
	Description string     `json:"description,omitempty"`
	Command     string     `json:"command" doc:"Of a script, a summary, which only its owner and administrators see"`
	Dir         string     `json:"dir"`
	FromHost    string     `json:"from_host"`
	Slots       int        `json:"slots"`
	GPURequest  string     `json:"gpu_request,omitempty" doc:"As -gpu gave it"`
	Requirement string     `json:"requirement,omitempty" doc:"As -R gave it"`
	RunLimit    int64      `json:"run_limit_seconds,omitempty"`
	Estimate    int64      `json:"estimate_seconds,omitempty" doc:"As -We gave it"`
	Submitted   time.Time  `json:"submitted"`
	SummaryOnly bool       `json:"summary_only,omitempty" doc:"SECURE_JOB_INFO_LEVEL hides its details, such as its command"`
	runJSON
	Reasons     []string   `json:"reasons,omitempty" doc:"Why it is pending or suspended"`
	Plan        *plan      `json:"plan,omitempty"`
	Events      []event    `json:"events,omitempty" doc:"What else has happened to it; only of a job that is asked for alone"`
	EarlierRuns []runJSON  `json:"earlier_runs,omitempty" doc:"Likewise"`
	Elements    *tallyJSON `json:"elements,omitempty" doc:"Of a whole array that is asked for alone, whose status is then that of its liveliest element"`
}

type runJSON struct {
	Run        uint32    `json:"run,omitempty" doc:"Rises each time that the job is given hosts"`
	Started    time.Time `json:"started,omitzero"`
	Ended      time.Time `json:"ended,omitzero"`
	ExitCode   *int      `json:"exit_code,omitempty" doc:"128 plus the signal, if one ended it; absent if it never ran, or nobody saw its end"`
	ExitReason string    `json:"exit_reason,omitempty" doc:"Absent if it ended by itself"`
	Hosts      []share   `json:"hosts,omitempty"`
	Output     string    `json:"output,omitempty" doc:"The file on its first host"`
	Usage      *usage    `json:"usage,omitempty"`
}

type share struct {
	Host  string  `json:"host"`
	Slots int     `json:"slots"`
	GPUs  []grant `json:"gpus,omitempty"`
}

type grant struct {
	Index   int      `json:"index"`
	UUID    string   `json:"uuid"`
	Model   string   `json:"model"`
	Slices  int      `json:"slices,omitempty" doc:"The compute slices of its GPU instance; absent for a whole GPU"`
	Start   *int     `json:"start,omitempty" doc:"That instance's first memory slice"`
	Devices []string `json:"devices,omitempty" doc:"As in CUDA_VISIBLE_DEVICES"`
}

type usage struct {
	CPUSeconds float64    `json:"cpu_seconds"`
	PeakKiB    int64      `json:"peak_kib"`
	GPUs       []gpuUsage `json:"gpus,omitempty"`
}

type gpuUsage struct {
	Host    string `json:"host"`
	Index   int    `json:"index"`
	Profile string `json:"profile,omitempty"`
	Percent *int64 `json:"percent,omitempty" doc:"The mean utilisation"`
	PeakMiB *int64 `json:"peak_mib,omitempty"`
	Smaller string `json:"smaller,omitempty" doc:"A profile that would have been enough"`
}

type plan struct {
	Where    string    `json:"where"`
	Start    time.Time `json:"start,omitzero" doc:"When it is expected to; absent if that is not known"`
	Reserved bool      `json:"reserved" doc:"The place is kept for it"`
	Blockers []string  `json:"blockers,omitempty" doc:"The jobs that must end first"`
}

type event struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

type tallyJSON struct {
	Pending   int `json:"pending"`
	Held      int `json:"held"`
	Running   int `json:"running"`
	Suspended int `json:"suspended"`
	Done      int `json:"done,omitempty"`
	Exited    int `json:"exited,omitempty"`
}

func tallyOf(t job.Tally) tallyJSON {
	return tallyJSON{t.Pending, t.Held, t.Running, t.UserSuspended + t.SystemSuspended, t.Done, t.Exited}
}

func timeOf(t job.Time) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return t.Local().UTC()
}

func jobOf(info *api.JobInfo) jobJSON {
	j, spec := info.Job, info.Job.Spec
	out := jobJSON{
		Job: j.Key().String(), ID: j.ID, Index: j.Index, Count: j.Count(), Status: info.Status, Name: valid(j.Name()), User: valid(spec.User), Queue: spec.Queue,
		Project: valid(spec.Project), Group: valid(spec.Group), Description: valid(spec.Description), Command: valid(spec.Command), Dir: valid(spec.Dir),
		FromHost: spec.FromHost, Slots: j.Tasks(), GPURequest: valid(spec.Written("gpu")), Requirement: valid(spec.Written("R")),
		RunLimit: spec.Limits[job.RunLimit] / 1000, Estimate: int64(spec.Estimate.Seconds()), Submitted: timeOf(j.SubmittedAt), runJSON: runOf(info), Reasons: allValid(info.Reasons),
	}
	out.SummaryOnly = info.Summary
	if len(j.Indices) > 0 {
		out.Job = job.Target{ID: j.ID, Indices: j.Indices}.String()
	}
	if p := info.Plan; p != nil {
		out.Plan = &plan{Where: p.Where, Start: timeOf(p.Start), Reserved: p.Reserved}
		for _, key := range p.Blockers {
			out.Plan.Blockers = append(out.Plan.Blockers, key.String())
		}
	}
	return out
}

func runOf(info *api.JobInfo) runJSON {
	j, used := info.Job, info.Usage
	run := runJSON{Run: j.Run, Output: valid(cmp.Or(j.Start, &job.Start{}).Stdout)}
	if end := j.End; end != nil {
		if run.Ended, run.ExitReason = timeOf(end.At), valid(string(end.Reason)); end.Code != job.NoCode {
			run.ExitCode, used = &end.Code, &end.Usage
		}
	}
	if j.Allocation == nil {
		return run
	}
	run.Started = timeOf(j.Allocation.At)
	for _, s := range j.Allocation.Shares {
		run.Hosts = append(run.Hosts, shareOf(s))
	}
	if used != nil {
		run.Usage = &usage{CPUSeconds: float64(used.CPUMillis) / 1000, PeakKiB: used.PeakKiB}
		for _, g := range used.GPUs {
			run.Usage.GPUs = append(run.Usage.GPUs, gpuUsage{g.Host, g.GPU, g.Profile, api.Mean(g.Compute), api.Known(g.PeakMiB), g.Smaller})
		}
	}
	return run
}

func shareOf(s job.Share) share {
	out := share{Host: s.Host, Slots: s.Tasks}
	for i, given := range s.Grants {
		g := grant{Index: given.Index, UUID: given.GPU, Model: given.Model}
		if at := given.Place; at != nil {
			g.Slices, g.Start = at.Slices, &at.Start
		}
		for _, device := range job.DevicesOf(s.Devices, i) {
			g.Devices = append(g.Devices, device.Visible)
		}
		out.GPUs = append(out.GPUs, g)
	}
	return out
}

func jobsOf(list api.JobList) []jobJSON {
	jobs := make([]jobJSON, len(list.Jobs))
	for i := range jobs {
		jobs[i] = jobOf(&list.Jobs[i])
	}
	return jobs
}
