package launch

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

const lastSignal = syscall.Signal(64)

// finishSignal tells Basalt's own shell to exit when its present command does, with that command's code.
const finishSignal = lastSignal

// finishTrap answers finishSignal. 192 is the status of a wait that the signal has interrupted.
const finishTrap = `trap 'e=$?; [ $e = 192 ] && { wait; e=$?; }; exit $e' 64; `

// Shell returns the arguments that run a command line. A line that sets traps looks after its own signals.
func Shell(line string) []string {
	words := strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(" \t\n;&|(){}", c) })
	if !slices.Contains(words, "trap") {
		line = finishTrap + line
	}
	return []string{"/bin/sh", "-c", "--", line}
}

// harmless lists the signals that end no process.
var harmless = []syscall.Signal{
	syscall.SIGCHLD, syscall.SIGCONT, syscall.SIGSTOP, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGURG, syscall.SIGWINCH,
}

// endsScripts lists the signals that ask for an end, so that a user's script must not go on after them.
var endsScripts = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}

// route decides what each process gets when a job is sent a signal. ending says that the job is being killed.
//
// A process that handles the signal needs others to live: the rest of its pipeline, and the
// shells that wait for it. Those are left out. route also returns who will be busy answering.
func route(all []recipient, signal syscall.Signal, ending bool) (sent map[int]syscall.Signal, answering []int) {
	var handlers, survivors []recipient
	for _, r := range all {
		switch {
		case r.handles(signal):
			handlers = append(handlers, r)
			answering = append(answering, r.pid)
		case !ending && r.ignoresOnPurpose(signal):
			survivors = append(survivors, r)
		}
	}
	survivors = append(survivors, handlers...)
	waiting := ancestorsOf(survivors, all)
	for _, r := range all {
		if waiting[r.pid] {
			survivors = append(survivors, r)
		}
	}
	piped := pipedTo(survivors, all)
	sent = map[int]syscall.Signal{}
	for _, r := range all {
		switch {
		case r.handles(signal), slices.Contains(harmless, signal):
			sent[r.pid] = signal
		case r.isOwnShell() && waiting[r.pid]:
			if ending || signal == syscall.SIGINT { // any shell gives up its line on SIGINT
				sent[r.pid] = finishSignal
			}
		case piped[r.pid]:
			answering = append(answering, r.pid)
		case !waiting[r.pid] || ending || slices.Contains(endsScripts, signal):
			sent[r.pid] = signal
		}
	}
	return sent, answering
}

func ancestorsOf(some, all []recipient) map[int]bool {
	parents := map[int]int{}
	for _, r := range all {
		parents[r.pid] = r.parent
	}
	ancestors := map[int]bool{}
	for _, r := range some {
		for pid := r.parent; pid != 0 && !ancestors[pid]; pid = parents[pid] {
			ancestors[pid] = true
		}
	}
	return ancestors
}

// pipedTo returns the processes that feed some, or that they feed, however indirectly.
func pipedTo(some, all []recipient) map[int]bool {
	inputs := func(r recipient) []string { return r.pipes[:1] }
	outputs := func(r recipient) []string { return r.pipes[1:] }
	piped := map[int]bool{}
	follow := func(near, far func(recipient) []string) {
		byPipe := map[string][]recipient{}
		for _, r := range all {
			for _, pipe := range far(r) {
				byPipe[pipe] = append(byPipe[pipe], r)
			}
		}
		delete(byPipe, "")
		for queue := slices.Clone(some); len(queue) > 0; queue = queue[1:] {
			for _, pipe := range near(queue[0]) {
				for _, r := range byPipe[pipe] {
					piped[r.pid] = true
					queue = append(queue, r)
				}
				delete(byPipe, pipe)
			}
		}
	}
	follow(outputs, inputs)
	follow(inputs, outputs)
	return piped
}

// deliver sends a signal to the processes that choose picks, as route directs, and reports whether it picked any.
func (s *supervisor) deliver(signal syscall.Signal, choose func([]recipient) []recipient) bool {
	if s.plan.MPS != nil { // before the freeze, since a client takes part
		chosen := choose(s.plan.recipients())
		sent, _ := route(chosen, signal, s.reason != "")
		s.plan.withdrawMPSClients(doomedBy(chosen, sent))
	}
	var untrapped []int
	if s.reason == "" && !slices.Contains(endsScripts, signal) { // or else a script gets the signal in any case
		untrapped = s.plan.untrapped(s.plan.recipients(), signal)
	}
	if g := s.plan.Cgroup; g != nil { // so that none forks meanwhile
		g.Freeze(true)
		defer g.Freeze(false)
	}
	chosen := choose(s.plan.recipients())
	for i, r := range chosen {
		if slices.Contains(untrapped, r.pid) {
			chosen[i].caught &^= 1 << (signal - 1)
		}
	}
	sent, answering := route(chosen, signal, s.reason != "")
	if s.reason != "" || slices.Contains(endsScripts, signal) {
		s.holdPipes(chosen, signal)
	}
	// Basalt's shell goes first, since with no cgroup it could start its next command.
	for _, first := range []bool{true, false} {
		for _, r := range chosen {
			if own, gets := sent[r.pid]; gets && r.isOwnShell() == first {
				_ = syscall.Kill(r.pid, own) // it may have just ended
			}
		}
	}
	if time.Now().After(s.answersDue) {
		s.answering = nil
	}
	if len(answering) > 0 {
		s.answering = slices.Compact(slices.Sorted(slices.Values(append(s.answering, answering...))))
		s.answersDue = time.Now().Add(max(s.plan.WarnBefore, api.DefaultGrace))
	}
	return len(chosen) > 0
}

// holdPipes keeps open the pipes by which a script that is about to die collects
// a handler's output, as in $(program). Or else a line that it prints would end its save.
func (s *supervisor) holdPipes(all []recipient, signal syscall.Signal) {
	inPipeline := map[string]bool{}
	for _, r := range all {
		inPipeline[r.pipes[0]] = true
	}
	for _, r := range all {
		for fd, pipe := range r.pipes {
			if _, held := s.heldPipes[pipe]; held || inPipeline[pipe] || !strings.HasPrefix(pipe, pipePrefix) || !r.handles(signal) {
				continue
			}
			if reader, err := openPipe(r.pid, fd); err == nil {
				s.heldPipes[pipe] = reader
			}
		}
	}
}

func (s *supervisor) releasePipes() {
	for _, reader := range s.heldPipes {
		_ = syscall.Close(reader) // it was never read
	}
}

// signalJob sends a signal to the whole job, but for tasks that have just had it from their srun or blaunch.
func (s *supervisor) signalJob(signal syscall.Signal) {
	served := map[int]bool{}
	for _, task := range s.tasks {
		served[task.pid] = task.pid != 0 && task.isEcho(signal, false)
	}
	s.deliver(signal, func(all []recipient) []recipient {
		return slices.DeleteFunc(all, func(r recipient) bool { return served[r.group] })
	})
}

// warn sends the job's warning signal, and reports whether anyone was there for it. An srun passes it on to its tasks, on any host.
func (s *supervisor) warn() bool {
	signal := syscall.Signal(s.plan.WarnSignal)
	switch s.plan.WarnWhom {
	case job.ToShell:
		return s.deliver(signal, s.batchShell)
	case job.ToSteps:
		return s.deliver(signal, func(all []recipient) []recipient {
			return slices.DeleteFunc(all, func(r recipient) bool { return r.name != "srun" })
		})
	}
	s.signalJob(signal)
	return true
}

// batchShell picks the process that runs the job's script, which a JOB_STARTER puts below the first.
func (s *supervisor) batchShell(all []recipient) []recipient {
	inScript := map[int]bool{}
	for _, r := range all {
		inScript[r.pid] = s.plan.runsScript(r.pid)
	}
	shells := slices.DeleteFunc(slices.Clone(all), func(r recipient) bool { return !inScript[r.pid] || inScript[r.parent] })
	if len(shells) > 0 {
		return shells
	}
	// The script has become another program.
	isFirst := func(r recipient) bool { return r.pid == s.lastStep }
	if i := slices.IndexFunc(all, isFirst); i >= 0 && all[i].isOwnShell() {
		return slices.DeleteFunc(all, func(r recipient) bool { return r.parent != s.lastStep })
	}
	return slices.DeleteFunc(all, func(r recipient) bool { return !isFirst(r) })
}

// answerPoll is how often res looks for the end of processes that are not its own children.
const answerPoll = 50 * time.Millisecond

// awaitAnswers gives the processes that are answering a signal their time, although the job's first has ended.
func (s *supervisor) awaitAnswers() {
	isGone := func(pid int) bool {
		_, alive := readProcess(pid)
		return !alive
	}
	over := func() bool { return !s.anyChild || s.reason != "" }
	for !over() && time.Now().Before(s.answersDue) {
		s.answering = slices.DeleteFunc(s.answering, isGone)
		if len(s.answering) == 0 {
			return
		}
		s.within(answerPoll, over)
	}
}
