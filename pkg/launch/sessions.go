package launch

import (
	"cmp"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/stream"
)

// session is the stream of an interactive job or of a task.
type session struct {
	end       *stream.End
	files     *opened
	pumps     sync.WaitGroup
	attached  bool // it has been, at some time
	conns     int
	midLine   bool      // of its input
	lonely    time.Time // since when it has had no connection
	pid       int       // of a task that runs
	signalled delivery  // the latest
}

// delivery is a signal that a task has been sent.
type delivery struct {
	signal  syscall.Signal
	relayed bool // by its srun or blaunch
	at      time.Time
}

// echoTime is far more than srun or blaunch takes to pass a signal on.
const echoTime = 5 * time.Second

// isEcho notes a signal, and reports whether the task has just had it by the other way.
// A signal for the whole job reaches it by both, and a second one could break into its answer.
func (se *session) isEcho(signal syscall.Signal, relayed bool) bool {
	last := se.signalled
	if last.signal == signal && last.relayed != relayed && time.Since(last.at) < echoTime {
		se.signalled = delivery{}
		return true
	}
	se.signalled = delivery{signal, relayed, time.Now()}
	return false
}

// DetachGrace is how long a job or task outlives its connection. A restart of lim takes far less.
const DetachGrace = 2 * time.Minute

func (s *supervisor) newSession(files *opened) *session {
	se := &session{files: files, lonely: time.Now()}
	se.end = stream.New(func(f stream.Frame) {
		if f.Signal != 0 {
			s.post(func() { s.signalSession(se, syscall.Signal(f.Signal)) })
		}
		se.take(f)
	})
	for i, output := range files.outputs {
		se.pumps.Go(func() { se.end.Pump(output, i == 1) })
	}
	return se
}

func (se *session) isPty() bool { return se.files.input == se.files.outputs[0] }

// take drops input that the job no longer reads.
func (se *session) take(f stream.Frame) {
	const endOfText = "\x04"
	if len(f.Data) > 0 {
		_, _ = se.files.input.Write(f.Data)
		se.midLine = f.Data[len(f.Data)-1] != '\n'
	}
	switch {
	case f.Window != nil:
		se.resize(*f.Window)
	case f.Closed && se.isPty() && se.midLine: // the first only ends the line
		_, _ = se.files.input.WriteString(endOfText + endOfText)
	case f.Closed && se.isPty():
		_, _ = se.files.input.WriteString(endOfText)
	case f.Closed:
		se.files.input.Close()
	}
}

func (se *session) resize(w api.Window) {
	if se.isPty() && w != (api.Window{}) {
		_ = pty.Setsize(se.files.input, &pty.Winsize{Rows: w.Rows, Cols: w.Columns}) // the pty may have closed
	}
}

func (s *supervisor) signalSession(se *session, signal syscall.Signal) {
	sparesNone := signal == syscall.SIGKILL || signal == syscall.SIGPIPE // nobody is there for the output
	switch {
	case signal < 1 || signal > lastSignal:
	case se == s.terminal && sparesNone:
		s.plan.offspring(signal)
	case se == s.terminal:
		s.signalJob(signal)
	case se.pid == 0:
	case sparesNone:
		_ = syscall.Kill(-se.pid, signal) // it leads a process group, and has not been reaped
	case !se.isEcho(signal, true):
		s.deliver(signal, func(all []recipient) []recipient {
			return slices.DeleteFunc(all, func(r recipient) bool { return r.group != se.pid })
		})
	}
	s.holdStill(true)
}

// finish sends the last frame once all output has gone, and waits until that has been taken.
func (se *session) finish(exit stream.Exit) {
	se.pumps.Wait()
	se.end.Send(stream.Frame{Exit: &exit})
	se.end.Drain()
}

func (se *session) close() {
	se.end.Close()
	closeAll(append([]*os.File{se.files.input}, se.files.outputs...))
}

func (s *supervisor) openTerminal() { s.terminal = s.newSession(s.files) }

func (se *session) abandoned() bool { return se.conns == 0 && time.Since(se.lonely) > DetachGrace }

// checkTerminal ends what nobody is connected to any more.
func (s *supervisor) checkTerminal() {
	if s.terminal != nil && s.terminal.abandoned() {
		s.kill(job.TermDetached, syscall.SIGHUP)
	}
	for id, task := range s.tasks {
		if task.abandoned() {
			s.signalSession(task, syscall.SIGKILL)
			task.close()
			delete(s.tasks, id)
		}
	}
}

// admit attaches a connection, and for a new task first waits until the files that it needs answer.
func (s *supervisor) admit(conn net.Conn, a *api.Attachment) {
	if s.start == nil || a.Task == nil || a.Task.Again || len(a.Task.Argv) == 0 {
		s.attach(conn, a)
		return
	}
	dir, streams := cmp.Or(a.Task.Dir, s.files.dir), s.files.streams
	go func() {
		_ = s.plan.Account.do(func() error { // starting the task will fail in the same way
			touch(dir, a.Task.Argv[0], streams)
			return nil
		})
		if !s.post(func() { s.attach(conn, a) }) {
			conn.Close()
		}
	}()
}

// attach answers a connection, and gives it to its session.
func (s *supervisor) attach(conn net.Conn, a *api.Attachment) {
	se, err := s.sessionFor(a)
	reply := api.Reply{Result: codec.Marshal(api.Pass{})}
	if err != nil {
		reply = api.Reply{Error: &api.Error{Message: err.Error(), Retry: errors.Is(err, errNotReady)}}
	}
	if codec.Write(conn, reply) != nil || err != nil {
		conn.Close()
		return
	}
	se.resize(a.Window)
	se.attached, se.conns = true, se.conns+1
	go func() {
		_ = se.end.Serve(conn) // the command connects again if it can
		s.post(func() { se.conns, se.lonely = se.conns-1, time.Now() })
	}()
}

var errNotReady = errors.New("the job is still starting")

func (s *supervisor) sessionFor(a *api.Attachment) (*session, error) {
	switch {
	case s.start == nil:
		return nil, errNotReady
	case a.Purpose == api.ToTerminal && s.terminal != nil:
		return s.terminal, nil
	case a.Purpose != api.ToTask || a.Task == nil || len(a.Task.Argv) == 0:
		return nil, errors.New("the job is not interactive")
	case s.tasks[a.Task.ID] != nil:
		return s.tasks[a.Task.ID], nil
	case a.Task.Again:
		return nil, errors.New("the task is gone")
	case s.reason != "" || s.closing:
		return nil, errors.New("the job is ending")
	case len(s.tasks) >= maxTasks:
		return nil, errors.New("the job has too many tasks on this host; wait for some")
	}
	return s.startTask(a.Task, a.Window)
}

const maxTasks = 4096

func (s *supervisor) startTask(task *api.Task, window api.Window) (*session, error) {
	files, terminal := &opened{}, job.Pipes
	if task.Pty {
		terminal = job.Pty
	}
	defer files.close()
	// The pipes must be the user's, or the task could not open /dev/stdout.
	err := s.plan.Account.do(func() error { return files.connect(terminal) })
	if err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(slices.Clone(task.Env), IsDeviceVariable)
	p := process{argv: task.Argv, env: Override(env, s.plan.HostEnv), dir: task.Dir, streams: files.streams, controlling: task.Pty}
	if len(p.argv) == 3 && p.argv[0] == "/bin/sh" && p.argv[1] == "-c" { // blaunch's command line
		p.argv = Shell(p.argv[2])
	}
	if task.Rank > 0 && task.Rank <= len(s.plan.Tasks) {
		p.cpus, p.extraEnv = s.plan.Tasks[task.Rank-1].CPUs, s.plan.Tasks[task.Rank-1].Env
	} else if len(task.Devices) > 0 {
		p.extraEnv = s.plan.someDevices(task.Devices)
	}
	se := s.newSession(files)
	se.resize(window)
	ended := func(status syscall.WaitStatus) {
		exit := stream.Exit{Code: exitCode(status)}
		if se.pid = 0; status.Signaled() {
			exit.Failure = status.Signal().String()
		}
		go func() {
			se.finish(exit)
			s.post(func() { delete(s.tasks, task.ID) })
			se.close()
		}()
	}
	if se.pid, err = s.spawn(p, ended); err != nil && p.dir != "" {
		p.dir = "" // this host may lack the caller's directory
		se.pid, err = s.spawn(p, ended)
	}
	if err != nil {
		se.close()
		return nil, err
	}
	s.tasks[task.ID] = se
	s.catchUp()
	return se, nil
}

// someDevices returns the variable that shows a task only some of the job's devices on this host.
func (p *Plan) someDevices(positions []int) []string {
	const variable = "CUDA_VISIBLE_DEVICES="
	var chosen []string
	for _, item := range p.HostEnv {
		if list, found := strings.CutPrefix(item, variable); found {
			for i, name := range strings.Split(list, ",") {
				if slices.Contains(positions, i) {
					chosen = append(chosen, name)
				}
			}
		}
	}
	return []string{variable + strings.Join(chosen, ",")}
}

// closeSessions gives bsub the last of an interactive job's output, unless it has gone or all must end at once.
func (s *supervisor) closeSessions(end *job.End) {
	if len(s.tasks) > 0 && len(s.plan.Argv) == 0 && s.steering.Interval > 0 {
		s.within(time.Second, func() bool { return len(s.tasks) == 0 }) // for what they have said of their killing
	}
	for _, task := range s.tasks {
		task.close()
	}
	if s.terminal == nil {
		return
	}
	defer s.terminal.close()
	taken, exit := false, stream.Exit{Code: end.Code, Failure: string(end.Reason)}
	go func() {
		s.terminal.finish(exit)
		s.post(func() { taken = true })
	}()
	for limit := time.Now().Add(cmp.Or(s.steering.Interval, time.Second)); !s.within(time.Second, func() bool { return taken }); {
		if s.terminal.abandoned() || s.steering.Kill != "" && (s.terminal.conns == 0 || time.Now().After(limit)) {
			return
		}
	}
}
