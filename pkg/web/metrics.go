package web

import (
	"cmp"
	"reflect"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"basalt/pkg/api"
	"basalt/pkg/build"
	"basalt/pkg/job"
)

// gauges is what one scrape has found.
type gauges []prometheus.Metric

// Describe names none, which lets any be collected.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(to chan<- prometheus.Metric) {
	for _, metric := range g {
		to <- metric
	}
}

// family returns what adds a value with those labels.
func (g *gauges) family(name, help string, labels ...string) func(value float64, labels ...string) {
	desc := prometheus.NewDesc("basalt_"+name, help, labels, nil)
	return func(value float64, labels ...string) {
		*g = append(*g, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, allValid(labels)...))
	}
}

func truth(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

// scrape gives a master's own metrics, and on the leader the cluster's too. So a sum over the masters counts nothing twice.
func (r *request) scrape() error {
	var g gauges
	now, found := r.master.Standing(), prometheus.NewRegistry()
	all := prometheus.Gatherers{r.meters.own, found}
	if now.Leads {
		queues, queuesErr := call(r, api.Queues, api.QueueQuery{})
		gpus, err := call(r, api.Survey, api.SurveyQuery{Only: api.WithTrouble, Waits: true})
		// A leader that has just been deposed still has its own to tell.
		if now.Leads = cmp.Or(queuesErr, err) == nil; now.Leads {
			all = append(all, r.meters.cluster)
			g.addQueues(queues, gpus.Waits)
			g.addHosts(gpus)
			g.addGPUs(gpus)
		}
	}
	g.addMaster(now, r.master.Progress())
	g.family("build_info", "The cluster's name, and this master's name and build.", "cluster", "master", "build")(1, r.master.Cluster(), now.Name, build.Number)
	g.family("token_expiry_timestamp_seconds", "When the token of this scrape expires.")(float64(r.token.Expires / 1000))
	found.MustRegister(g)
	promhttp.HandlerFor(all, promhttp.HandlerOpts{}).ServeHTTP(r.w, r.Request)
	return nil
}

func (g *gauges) addMaster(now Standing, p Progress) {
	g.family("leader", "1 if this master leads.")(truth(now.Leads))
	g.family("raft_has_leader", "1 if this master knows of a leader.")(truth(now.Leader != ""))
	g.family("raft_voters", "The masters that vote.")(float64(p.Voters))
	g.family("raft_term", "Rises with each election.")(float64(p.Term))
	index := g.family("raft_index", "This master's latest entry of each kind.", "entry")
	index(float64(p.Last), "stored")
	index(float64(p.Committed), "committed")
	index(float64(p.Applied), "applied")
	condition := g.family("master_condition", "1 if this master has that status in badmin masters.", "condition")
	for _, word := range []string{"stalled", "failing", "mending"} {
		condition(truth(p.Condition == word), word)
	}
	g.family("master_damage_found", "How often this mbatchd has found its raft log, a snapshot or its history damaged.")(float64(p.Mended))
	g.family("history_missing_records", "The records of finished jobs that this master lacks.")(float64(p.Lacks))
	g.family("certificate_expiry_timestamp_seconds", "When this master's certificate among the daemons expires.")(float64(p.Expires / 1000))
}

func (g *gauges) addQueues(queues []api.QueueInfo, waits map[string]job.Time) {
	open, active := g.family("queue_open", "1 if the queue takes jobs.", "queue"), g.family("queue_active", "1 if the queue starts jobs.", "queue")
	pending := g.family("queue_pending_jobs", "Jobs that are on no host, with those that are held.", "queue")
	slots := g.family("queue_slots", "The slots of the queue's jobs.", "queue", "state")
	longest := g.family("queue_longest_wait_seconds", "The age of the oldest job that is next in its line, and could start but for resources.", "queue")
	for _, info := range queues {
		q := queueOf(info)
		open(truth(q.Open), q.Name)
		active(truth(q.Active), q.Name)
		pending(float64(q.PendingJobs), q.Name)
		for state, n := range map[string]int{"pending": q.Slots.Pending, "held": q.Slots.Held, "running": q.Slots.Running, "suspended": q.Slots.Suspended, "reserved": info.Slots.Reserved} {
			slots(float64(n), q.Name, state)
		}
		now := job.At(time.Now())
		longest(now.Sub(cmp.Or(waits[q.Name], now)).Seconds(), q.Name)
	}
}

func (g *gauges) addHosts(s api.GPUSurvey) {
	counts, total, used := map[string]int{}, 0, 0
	for _, h := range s.Hosts {
		counts[string(h.Status)]++
		total, used = total+h.Slots, used+h.UsedSlots
	}
	hosts := g.family("hosts", "The hosts that run jobs, by their status in bhosts -w.", "status")
	for _, status := range enums[reflect.TypeFor[api.HostStatus]()] {
		hosts(float64(counts[status]), status)
	}
	g.family("slots", "The job slots of all hosts.")(float64(total))
	g.family("slots_used", "Those that are used or reserved.")(float64(used))
	troubledHost := g.family("host_trouble", "1 for each host that is down, faulty, closed by an administrator or missing GPUs.", "host", "status")
	troubledGPU := g.family("gpu_trouble", "1 for each GPU that is not ok, on a host that is up.", "host", "gpu", "uuid", "status")
	for _, h := range s.Drawn {
		if h.Problem != "" {
			troubledHost(1, h.Host.Name, string(h.Host.Status))
		}
		for _, gpu := range h.GPUs {
			if gpu.Status != api.GPUOK && gpu.Status != api.GPUUnavail {
				troubledGPU(1, h.Host.Name, strconv.Itoa(gpu.Index), gpu.UUID, string(gpu.Status))
			}
		}
	}
}

func (g *gauges) addGPUs(s api.GPUSurvey) {
	gpus := g.family("gpus", "GPUs by their health.", "model", "status")
	slices := g.family("gpu_slices", "Compute slices by what they are doing. A GPU that is not in MIG mode counts as seven.", "model", "state")
	room := g.family("gpu_room", "How many of a MIG profile, or whole GPUs, would fit now if no other were asked for.", "model", "profile")
	for _, m := range s.Models {
		for _, status := range enums[reflect.TypeFor[api.GPUStatus]()] {
			gpus(float64(m.GPUs[api.GPUStatus(status)]), m.Model, status)
		}
		for state, n := range map[api.SliceState]int{
			api.SliceUsed: m.Slices.Used, api.SliceIdle: m.Slices.Idle, api.SliceReserved: m.Slices.Reserved, api.SliceStranded: m.Slices.Stranded, api.SliceUnavailable: m.Slices.Unavailable,
		} {
			slices(float64(n), m.Model, string(state))
		}
		for profile, n := range m.Room {
			room(float64(n), m.Model, profile)
		}
	}
}
