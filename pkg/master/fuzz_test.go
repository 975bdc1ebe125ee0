package master_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/master"
	"basalt/pkg/trust"
	"basalt/test/fuzzing"
	"basalt/test/fuzzing/sample"
)

type message struct {
	method string // empty for a host's report
	body   any
}

func to[Args, Result any](method api.Method[Args, Result], args Args) message {
	return message{string(method), &args}
}

func submission(options ...string) api.Submission {
	s := api.Submission{Command: "true", Dir: "/", Env: []string{"A=1"}}
	for pair := range slices.Chunk(options, 2) {
		s.Options = append(s.Options, job.Option{Name: pair[0], Value: pair[1]})
	}
	return s
}

// messages returns one of each kind. Job 1 has a MIG device, and 2 is an array of which one element is placed.
func messages() []message {
	run, element := job.RunID{Key: job.Key{ID: 1}, Run: 1}, job.RunID{Key: job.Key{ID: 2, Index: 1}, Run: 1}
	usage := func() job.Usage {
		return job.Usage{CPUMillis: 5, PIDs: []int{7}, GPUs: []job.GPUUsage{{Host: "a"}}, XIDs: []int{31}}
	}
	both := func() api.Selection {
		return api.Selection{Filter: api.Filter{Targets: []job.Target{{ID: 1}, {ID: 2, Indices: job.Ranges{{From: 1, To: 3, Step: 1}}}}}}
	}
	return []message{
		{"", &api.Report{Inventory: sample.Inventory("a"), Load: sample.Load("a"), Modes: []host.GPUIntent{{GPU: "a0", Attempt: 1}}}},
		{"", &api.Report{Load: sample.Load("a"), Usage: []api.RunUsage{{Run: run, Usage: usage()}}, Runs: []job.Progress{{Run: run, Start: &job.Start{Devices: []job.Device{{}}}}}}},
		{"", &api.Report{Runs: []job.Progress{{Run: run, End: &job.End{Usage: usage()}}, {Run: element, Declined: true}}}},
		to(api.Submit, submission("J", "b[1-3]", "w", "done(2[*])", "R", "rusage[mem=1]", "P", "p", "o", "out")),
		to(api.SubmitBatch, api.Batch{Jobs: []api.BatchJob{{Submission: submission("gpu", "num=2:glink=yes")}, {Submission: submission("R", "affinity[core(1)]")}}}),
		to(api.Control, api.JobControl{Action: job.Action{Verb: job.Terminate}, Selection: both()}),
		to(api.Control, api.JobControl{Action: job.Action{Verb: job.Post, Text: "x"}, Selection: api.Selection{All: true, Filter: api.Filter{Name: "a[2]"}}}),
		to(api.Control, api.JobControl{Action: job.Action{Verb: job.Top, Position: 1}, Selection: both()}),
		to(api.Modify, api.JobChange{Selection: both(), Options: []job.Option{{Name: "J", Value: "n"}, {Name: "W", Value: "5"}}, Drop: []string{"P"}}),
		to(api.Jobs, api.JobQuery{Filter: both().Filter, Explain: true, History: true}), to(api.Account, api.JobQuery{}),
		to(api.Attach, api.Attachment{Purpose: api.ToPeek, Job: run.Key, Peek: &api.Peek{}}),
		to(api.Hosts, api.HostQuery{Names: []string{"a"}, Requirement: "mem>1"}), to(api.Queues, api.QueueQuery{Shares: true}), to(api.Count, api.ByUser),
		to(api.Flip, api.Switch{Switch: conf.HostClosed, On: true, Comment: "why"}), to(api.ChangeGPUs, api.GPUChange{Host: "a", GPUs: []int{0}, Task: host.Close}),
		to(api.Audit, api.AuditQuery{}), to(api.Reconfigure, api.None{}),
	}
}

// views is the commands that show what hosts and users have sent.
var views = strings.Split("bjobs -a -u all -p|bjobs -a -u all -l -gpu|bjobs -a -u all -o all|bhist -a -u all -l|bacct -u all -l -gpu|bhosts -l|bhosts -gpu -l|bhosts -gpu|"+
	"bhosts -s|lshosts -l|lshosts -gpu|lsload -l|lsload -gpuload|lsload -gpu|bqueues -l|blimits|busers all|bread 2[2]", "|")

// The fuzzer plays a host and its users to a real master. Each seven bytes pick a message and spoil it, and raw is
// sent as the arguments of the last call. The master must go on serving, and the commands must show it all safely.
func FuzzWhatAHostSends(f *testing.F) {
	for i := range messages() {
		f.Add([]byte{1, 0, 0, 0, 0, 0, 0, byte(i), 0, 0, 0, 0, byte(2 + i%5), 7}, codec.Marshal(messages()[i].body))
	}
	f.Fuzz(func(t *testing.T, steps, raw []byte) {
		h := start(t)
		for _, s := range []api.Submission{submission("gpu", "mig=3/3"), submission("J", "a[1-3]%1")} {
			if err := h.call(string(api.Submit), codec.Marshal(s)); err != nil {
				t.Fatal(err)
			}
			<-h.heard
		}
		last := string(api.Submit)
		for step := range slices.Chunk(steps[:min(len(steps)/7, 8)*7], 7) {
			m := messages()[int(step[0])%len(messages())]
			for choice := range slices.Chunk(step[1:], 3) {
				if choice[1] != 0 {
					fuzzing.Spoil(m.body, choice)
				}
			}
			if m.method == "" {
				h.report(m.body.(*api.Report))
			} else if last = m.method; errors.Is(h.call(m.method, codec.Marshal(m.body)), errNoAnswer) {
				t.Fatalf("%s %+v has no answer", m.method, m.body)
			}
		}
		if codec.Unmarshal(raw, new(codec.Raw)) == nil && errors.Is(h.call(last, raw), errNoAnswer) {
			t.Fatalf("%s %x has no answer", last, raw)
		}
		h.view()
	})
}

type fakeHost struct {
	*testing.T
	settings *conf.Settings
	running  context.Context // ends with the master
	heard    chan struct{}   // an order to start a run, or to forget unknownRun
	link     *daemon.HostLink
	calls    int
}

func (h *fakeHost) must(errs ...error) {
	h.Helper()
	if err := errors.Join(errs...); err != nil {
		h.Fatal(err)
	}
}

// faults keeps what a master logs as an error, such as a panic that it has survived.
type faults struct {
	sync.Mutex
	logged []string
}

func (f *faults) Write(line []byte) (int, error) {
	f.Lock()
	defer f.Unlock()
	f.logged = append(f.logged, string(line))
	return len(line), nil
}

func start(t *testing.T) *fakeHost {
	h, dir, log := &fakeHost{T: t, heard: make(chan struct{}, 2)}, t.TempDir(), &faults{}
	slog.SetDefault(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelError})))
	// The address is this process's own, so nobody takes the port before the master does.
	pid := os.Getpid()
	free, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, byte(128+pid>>16), byte(pid>>8), byte(pid))})
	h.must(err)
	h.must(free.Close())
	for name, content := range map[string]string{
		"lsf.conf":        fmt.Sprintf("LSF_MASTER_LIST=a\nBASALT_HOST=a\nLSF_MANAGE_MIG=Y\nLSB_CONFDIR=%s\nBASALT_LOCALDIR=%[1]s\nBASALT_RUNDIR=%[1]s\nBASALT_MASTER_ADDRESSES=a=%s\n", dir, free.Addr()),
		"lsf.shared":      "Begin Cluster\nClusterName\nlab\nEnd Cluster\nBegin Resource\nRESOURCENAME TYPE INTERVAL\nfree Numeric 1\nEnd Resource\n",
		"lsf.cluster.lab": "Begin ClusterAdmins\nAdministrators = ann\nEnd ClusterAdmins\nBegin Host\nHOSTNAME\na\nEnd Host\nBegin ResourceMap\nRESOURCENAME LOCATION\nfree [all]\nEnd ResourceMap\n",
		"lsb.queues":      "Begin Queue\nQUEUE_NAME = q\nPJOB_LIMIT = 1\nFAIRSHARE = USER_SHARES[[default,1]]\nEnd Queue\n",
	} {
		h.must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	t.Setenv("LSF_ENVDIR", dir)
	h.settings, _, err = conf.ReadSettings(os.ReadFile, dir)
	h.must(err)
	authority, err := trust.NewAuthority("lab")
	h.must(err)
	keys := h.settings.Dirs("a").Keys()
	h.must(authority.Enrol(keys, "a", trust.Master), authority.Enrol(keys, "a", trust.Host))
	h.must(os.WriteFile(h.settings.Dirs("a").Founder(), nil, 0o600))
	running, ended := context.WithCancelCause(context.Background())
	h.running = running
	go func() { ended(master.Run(t.Context(), h.settings)) }()
	t.Cleanup(func() {
		log.Lock()
		if len(log.logged) > 0 {
			t.Error(log.logged)
		}
		log.Unlock()
		if <-running.Done(); !errors.Is(context.Cause(running), context.Canceled) {
			t.Error(context.Cause(running))
		}
	})
	h.connect()
	return h
}

// connect returns once the leader has a sound report.
func (h *fakeHost) connect() {
	keys, err := trust.Load(h.settings.Dirs("a").Keys(), trust.Host)
	h.must(err)
	ctx, cancel := context.WithTimeout(h.running, time.Minute)
	defer cancel()
	var link *daemon.HostLink
	for ; link == nil; time.Sleep(time.Millisecond) {
		if link, err = daemon.DialLink(ctx, keys, api.MasterAddress{Name: "a", Address: h.settings.MasterAddress("a")}); err != nil {
			h.must(ctx.Err())
		}
	}
	h.Cleanup(func() { link.Close() })
	h.must(codec.Write(link, api.Hello{Version: api.Version}), codec.Read(link, api.MaxReply, new(api.Welcome)))
	h.must(codec.Write(link, api.Report{Inventory: sample.Inventory("a"), Load: sample.Load("a")}), codec.Read(link, api.MaxReply, new(api.Orders)))
	h.link = link
	go func() {
		defer link.Close()
		for orders := (api.Orders{}); codec.Read(link, api.MaxReply, &orders) == nil; orders = (api.Orders{}) {
			if len(orders.Start) > 0 || slices.Contains(orders.Forget, unknownRun) {
				select {
				case h.heard <- struct{}{}:
				default:
				}
			}
		}
	}()
}

// unknownRun is one that the leader tells a host to forget, which shows that it has read a report.
var unknownRun = job.RunID{Key: job.Key{ID: 1 << 50}}

func (h *fakeHost) report(r *api.Report) {
	for len(h.heard) > 0 {
		<-h.heard
	}
	// A report that is refused ends the link.
	_ = cmp.Or(codec.Write(h.link, r), codec.Write(h.link, api.Report{Runs: []job.Progress{{Run: unknownRun, Declined: true}}}))
	select {
	case <-h.heard:
	case <-h.link.Closed():
		h.connect()
	}
}

func (h *fakeHost) cutOff() bool {
	select {
	case <-h.link.Closed():
		return true
	default:
		return false
	}
}

var errNoAnswer = errors.New("no answer")

func (h *fakeHost) forward(request api.Request) (net.Conn, error) {
	stream, err := h.link.Call()
	if err != nil {
		return nil, err
	}
	return stream, codec.Write(stream, api.Call{Caller: api.Caller{User: "ann", UID: 1000}, Request: request})
}

func (h *fakeHost) call(method string, args []byte) error {
	h.calls++
	stream, err := h.forward(api.Request{Version: api.Version, Method: method, ID: fmt.Sprint(h.calls), Args: args})
	if h.cutOff() {
		h.connect()
		return h.call(method, args)
	}
	h.must(err)
	defer stream.Close()
	var reply api.Reply
	if codec.Read(stream, api.MaxReply, &reply) != nil && !h.cutOff() {
		return errNoAnswer
	} else if reply.Error != nil {
		return reply.Error
	}
	return nil
}

// view runs the commands, and is their lim.
func (h *fakeHost) view() {
	_ = h.call(string(api.Identify), codec.Marshal(api.None{})) // it mends a link that has ended
	dir, err := os.Open(h.settings.Dirs("a").Run)
	h.must(err)
	defer dir.Close()
	lim, err := net.Listen("unix", api.SocketPath(dir, api.LimSocket))
	h.must(err)
	defer lim.Close()
	go func() {
		for conn, err := lim.Accept(); err == nil; conn, err = lim.Accept() {
			var request api.Request
			if codec.Read(conn, api.MaxRequest, &request) == nil {
				if stream, err := h.forward(request); err == nil {
					_, _ = io.Copy(conn, stream) // the command reports an answer that is cut short
					stream.Close()
				}
			}
			conn.Close()
		}
	}()
	screen, err := os.Create(filepath.Join(dir.Name(), "screen"))
	h.must(err)
	defer screen.Close()
	defer func(out, errs *os.File) { os.Stdout, os.Stderr = out, errs }(os.Stdout, os.Stderr)
	os.Stdout, os.Stderr = screen, screen
	for _, view := range views {
		fmt.Fprintln(screen, "$", view)
		lsf.Main(strings.Fields(view))
	}
	shown, err := os.ReadFile(screen.Name())
	h.must(err)
	command := ""
	for line := range strings.Lines(string(shown)) {
		if strings.HasPrefix(line, "$ ") {
			command = line
		} else if strings.ContainsAny(line, "\x00\x1b\r") || strings.Contains(line, "Unknown option") || strings.Contains(line, "Cannot connect") {
			h.Errorf("%sshows %q", command, line)
		}
	}
}
