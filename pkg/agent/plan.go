package agent

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/launch"
	"basalt/pkg/text"
)

// planner turns an order into all that res needs.
type planner struct {
	*agent
	api.Start
	*launch.Plan
	dialect job.Dialect
	fenced  bool
	daemons []*service        // of MPS, for each device
	named   map[string]string // the job's files, by the variables that name them
}

func (a *agent) plan(order api.Start, policy api.HostPolicy, account launch.Account, devices []job.Device, daemons []*service, cell cell) (*launch.Plan, error) {
	spec, setup, key := order.Spec, order.Spec.Extras(), order.Run.Key
	p := planner{agent: a, Start: order, dialect: spec.Dialect(), fenced: cell.fenced(), daemons: daemons, named: map[string]string{}, Plan: &launch.Plan{
		Account: account, Dir: spec.Dir, Umask: spec.Umask, Devices: devices, Nice: setup.Nice, OpenFiles: spec.OpenFiles,
		Steering: order.Steering, PerProcess: !policy.JobMemoryLimit,
		Marker: a.marker(order.Run.String()), Cgroup: cell.group,
	}}
	for _, s := range slices.Compact(slices.Clone(daemons)) {
		p.Services = append(p.Services, s.name)
	}
	for _, grant := range order.Share.Grants {
		g := cmp.Or(a.gpus.GPU(grant.GPU), &host.GPU{})
		p.Meters = append(p.Meters, job.NewGPUMeter(a.settings.Host, grant, g.Profiles))
	}
	var err error
	if p.UserDir, err = a.spool.UserDir(account); err != nil {
		return nil, err
	}
	p.SubmitDir, p.PrivateDir = spec.Dir, filepath.Join(p.UserDir, launch.JobName(key)+".dir")
	p.takeGroup()
	p.setSignals()
	inDir := func(path string) string {
		if path = spec.Expand(path, key, a.settings.Host); !filepath.IsAbs(path) {
			return filepath.Join(spec.Dir, path)
		}
		return path
	}
	if setup.Cwd != "" {
		p.Dir, p.MakeDir = inDir(setup.Cwd), strings.Contains(setup.Cwd, "%")
	}
	p.bind()
	p.listHosts()
	p.listBindings()
	if order.Hosts[0].Host == a.settings.Host {
		if setup.OutDir != "" {
			p.OutDir = inDir(setup.OutDir)
		}
		p.NeedsDir = setup.Cwd != ""
		p.Stdin, p.Terminal = spec.Expand(setup.Stdin, key, a.settings.Host), setup.Terminal
		p.PreExec, p.PostExec = setup.PreExec, setup.PostExec
		p.Stdout, p.Stderr = spec.Outputs(key, a.settings.Host)
		if p.KeptOutput = p.Stdout.Path == "" && setup.Terminal == ""; p.KeptOutput {
			p.Stdout.Path = filepath.Join(p.UserDir, launch.KeptName(key))
		}
		if order.Again { // what its earlier runs wrote is this job's too
			p.Stdout.Overwrite, p.Stderr.Overwrite = false, false
		}
		if p.dialect.System != "" {
			p.followDialect()
		}
		p.setCommand()
		p.Report = p.report(policy)
	}
	p.setEnvironment()
	return p.Plan, nil
}

// setSignals holds on each of the job's hosts, since each signals its own processes.
func (p planner) setSignals() {
	setup := p.Spec.Extras()
	p.Plan.WarnSignal, p.Plan.WarnBefore = cmp.Or(setup.WarnSignal, p.Start.WarnSignal), cmp.Or(setup.WarnBefore, p.Start.WarnBefore)
	p.Gentle, p.WarnWhom = p.dialect.System != "", p.dialect.Warns
}

func (p planner) addFile(extension string, content []byte, variables ...string) string {
	path := filepath.Join(p.UserDir, p.Run.String()+extension)
	p.Files = append(p.Files, launch.File{Path: path, Content: content})
	for _, name := range variables {
		p.named[name] = path
	}
	return path
}

func (p planner) listHosts() {
	var list []byte
	for _, h := range p.Hosts {
		list = append(list, strings.Repeat(h.Host+"\n", h.Tasks)...)
	}
	p.addFile(launch.HostsSuffix, list, "LSB_DJOB_HOSTFILE", "LSB_DJOB_RANKFILE")
}

// listBindings writes a line for each of the run's tasks, in rank order: its host, and its CPUs if it is bound.
func (p planner) listBindings() {
	if len(p.TaskCPUs) == 0 && len(p.Share.CPUs) == 0 {
		return
	}
	var list []byte
	for i, h := range p.Hosts {
		var bound [][]int
		if h.Host == p.settings.Host {
			bound = p.Share.CPUs
		} else if i < len(p.TaskCPUs) {
			bound = p.TaskCPUs[i]
		}
		for _, cpus := range bound {
			list = fmt.Appendf(list, "%s %s\n", h.Host, commas(cpus))
		}
		list = append(list, strings.Repeat(h.Host+"\n", max(h.Tasks-len(bound), 0))...)
	}
	p.addFile(".affinity", list, "LSB_AFFINITY_HOSTFILE")
}

// bind confines the job to its own CPUs, or else to those near its GPUs if they are enough.
func (p planner) bind() {
	share, threads := p.Share, p.probe.Inventory().Threads
	if p.CPUs = slices.Concat(share.CPUs...); len(p.CPUs) > 0 {
		for _, t := range threads {
			if share.LocalMemory && slices.Contains(p.CPUs, t.CPU) {
				p.Nodes = append(p.Nodes, t.Node)
			}
		}
	} else if share.GPU != nil && share.GPU.WantsNearCPUs() {
		gpus, _ := p.gpus.Survey()
		near := job.CPUsNear(gpus, share.Grants)
		for _, t := range threads {
			if slices.Contains(near, t.CPU) {
				p.CPUs = append(p.CPUs, t.CPU)
			}
		}
		if len(p.CPUs) < share.Tasks {
			p.CPUs = nil
		}
	}
}

func commas(numbers []int) string {
	return strings.Trim(strings.ReplaceAll(fmt.Sprint(numbers), " ", ","), "[]")
}

func (p planner) setCommand() {
	if p.Script == nil {
		p.Argv = p.command(nil)
		return
	}
	stored := append(interpreterOf(p.Script), p.addFile(".job", p.Script, "LSB_JOBFILENAME"))
	p.Argv, p.Scripts = p.command(stored), [][]string{stored}
	if path := p.Spec.Origin; filepath.IsAbs(path) {
		original := append(interpreterOf(p.Script), path)
		p.Origin = &launch.Origin{Path: path, Argv: p.command(original), Sum: sha256.Sum256(p.Script)}
		p.Scripts = append(p.Scripts, original)
	}
}

// interpreterOf reads a script's first line as the kernel would, so that the spool may be mounted noexec.
func interpreterOf(script []byte) []string {
	first, _, _ := bytes.Cut(script, []byte("\n"))
	interpreter, named := strings.CutPrefix(string(first), "#!")
	interpreter = strings.TrimSpace(interpreter)
	if !named || interpreter == "" {
		return []string{"/bin/sh"}
	}
	if cut := strings.IndexAny(interpreter, " \t"); cut >= 0 { // all that follows is one argument
		return []string{interpreter[:cut], strings.TrimSpace(interpreter[cut:])}
	}
	return []string{interpreter}
}

// command returns the job's first process, given that of its script or nil.
func (p planner) command(argv []string) []string {
	setup, line := p.Spec.Extras(), p.Spec.Command
	if argv != nil {
		line = strings.TrimSpace(quoted(argv) + " " + p.Spec.Arguments)
	}
	if argv == nil || setup.Starter != "" || p.Spec.Arguments != "" {
		argv = launch.Shell(job.Started(setup.Starter, line))
	}
	first := "" // in PATH
	if p.dialect.System != "" {
		first = "$LSF_BINDIR/compat:"
	}
	switch shell := setup.LoginShell; {
	case shell == "":
		return argv
	case strings.HasSuffix(shell, "csh"): // its -l cannot stand beside -c
		return []string{shell, "-c", "if ( -r /etc/csh.login ) source /etc/csh.login\nif ( -r ~/.login ) source ~/.login\nsetenv PATH \"" + first + "${PATH}:$LSF_BINDIR\"\nexec " + quoted(argv)}
	default:
		return []string{shell, "-l", "-c", `PATH="` + first + `$PATH:$LSF_BINDIR" exec ` + quoted(argv)}
	}
}

func quoted(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = text.Quote(word)
	}
	return strings.Join(words, " ")
}

// maxQuoted bounds the script in a job report.
const maxQuoted = 8 << 10

func (p planner) report(policy api.HostPolicy) *launch.Report {
	spec, j := p.Spec, &job.Job{Index: p.Run.Key.Index, Spec: p.Spec}
	r := &launch.Report{
		Job: p.Run.Key, Name: j.Name(), Cluster: p.keys.Cluster, User: spec.User, Queue: spec.Queue, FromHost: spec.FromHost,
		Host: p.settings.Host, SubmittedAt: p.SubmittedAt, Input: spec.Command, MailProgram: policy.MailProgram,
		InFile: !p.KeptOutput && p.Stdout.Path != "" && p.Stdout.Path != os.DevNull && p.Terminal == "",
	}
	if value, set := p.submitted("LSB_JOB_REPORT_MAIL"); set {
		policy.NoReport = strings.EqualFold(value, "n")
	}
	if r.MailProgram != "" {
		r.Mail, r.MailOutput = spec.Extras().Mail, p.KeptOutput
		r.Mail.To = cmp.Or(r.Mail.To, strings.NewReplacer("!U", spec.User, "!H", spec.FromHost).Replace(policy.MailTo))
		r.Mail.AtEnd = r.Mail.AtEnd || p.KeptOutput && !r.Mail.IfFailed && !policy.NoReport
	}
	if p.dialect.System != "" && p.Terminal == "" {
		r.InFile, r.Alias = false, p.dialect.SlurmID(p.Run.Key)
	}
	if r.InFile = r.InFile && !policy.NoReport; !r.InFile && r.Alias == "" && r.Mail == (job.Mail{To: r.Mail.To}) {
		return nil
	}
	if p.Script != nil {
		r.Input = string(p.Script[:min(len(p.Script), maxQuoted)])
	}
	var hosts []string
	for _, h := range p.Hosts {
		hosts = append(hosts, job.SlotsOn(h.Host, h.Tasks))
	}
	r.Hosts = strings.Join(hosts, "> <")
	for _, reserved := range p.Share.Reserved {
		if reserved.Resource == "mem" {
			r.RequestedMiB = reserved.Amount
		}
	}
	return r
}
