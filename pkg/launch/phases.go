package launch

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"basalt/pkg/job"
)

const (
	// postExecLimit bounds a post-exec command, since no limit of the job does.
	postExecLimit = time.Hour
	// AbortCode is the exit code by which a pre-exec command ends its job: LSB_EXIT_PRE_ABORT.
	AbortCode = 99
)

// run takes the job through its phases, unless it has met an error already.
func (s *supervisor) run(err error) *job.End {
	if err == nil {
		err = s.openFiles()
	}
	if err != nil {
		end := s.notStarted(err)
		s.mailFailure(end)
		return end
	}
	end := s.runCommand()
	s.awaitAnswers()
	s.closing = true
	s.sweep()
	if len(s.plan.Argv) > 0 {
		s.runPostExec(end)
		s.files.stopKeeping()
		end.Usage = s.total()
		s.report(end)
		s.sweep()
	}
	end.Usage = s.total()
	s.closeFiles()
	if !s.abandoned {
		s.closeSessions(end)
	}
	return end
}

// notStarted returns the end of a run whose command could not be started.
func (s *supervisor) notStarted(err error) *job.End {
	if errors.Is(err, errAbandoned) {
		return s.ending(nil)
	}
	return job.NotStarted(job.At(time.Now()), err)
}

// announce records the start, once.
func (s *supervisor) announce(pid int) {
	if s.start == nil {
		s.start = &job.Start{
			PID: pid, Home: s.plan.Account.Home, Dir: s.files.dir, Devices: s.plan.Devices, Stdout: s.files.stdoutPath, Stderr: s.files.stderrPath,
		}
		s.record(Journal{Start: s.start})
	}
}

// ending returns the end of a run whose command ended so, or with nil never ran.
func (s *supervisor) ending(status *syscall.WaitStatus) *job.End {
	end := &job.End{At: job.At(time.Now()), Code: job.NoCode, Reason: s.reason}
	if status != nil {
		end.Code = exitCode(*status)
	}
	if status != nil && status.Signaled() {
		end.Signal = int(status.Signal())
	}
	return end
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func (s *supervisor) runCommand() *job.End {
	if len(s.plan.Argv) == 0 {
		s.announce(0)
		s.until(func() bool { return s.reason != "" })
		return s.ending(nil)
	}
	if s.plan.Terminal != "" {
		s.openTerminal()
		s.announce(0)
		s.until(func() bool { return s.terminal.attached || s.reason != "" })
	}
	for _, line := range s.plan.PreExec {
		if s.reason != "" {
			break
		}
		switch status, err := s.step(shell(line)); {
		case err != nil:
			return s.notStarted(err)
		case s.reason != "":
		case exitCode(status) == AbortCode:
			return job.NotStarted(job.At(time.Now()), fmt.Errorf("its pre-exec command exited with %d, LSB_EXIT_PRE_ABORT", AbortCode))
		case status != 0:
			end := s.ending(&status)
			end.Reason = job.TermPreExec
			return end
		}
	}
	if s.reason != "" {
		return s.ending(nil)
	}
	s.mailStart()
	status, err := s.step(process{argv: s.files.argv, controlling: s.plan.Terminal == job.Pty})
	if err != nil {
		return s.notStarted(err)
	}
	s.checkOOM()
	return s.ending(&status)
}

func shell(line string, env ...string) process {
	return process{argv: Shell(line), extraEnv: env}
}

// step runs one process on the job's own streams, and waits for it.
func (s *supervisor) step(p process) (status syscall.WaitStatus, err error) {
	if s.start != nil || s.abandoned { // or else the files have only just been opened
		if err := s.awaitFiles(p.argv[0]); err != nil {
			return 0, err
		}
	}
	ended := false
	p.streams = s.files.streams[:3]
	pid, err := s.spawn(p, func(result syscall.WaitStatus) { status, ended = result, true })
	if err == nil {
		s.lastStep = pid
		s.announce(pid)
		s.catchUp()
		s.until(func() bool { return ended })
	}
	return status, err
}

// runPostExec runs after any ending, and leaves DONE or EXIT as it is.
func (s *supervisor) runPostExec(end *job.End) {
	wait := max(end.Code, 0) << 8
	if end.Signal != 0 {
		wait = end.Signal
	}
	for _, line := range s.plan.PostExec {
		if s.rearm(postExecLimit); s.reason != "" {
			return
		}
		status, err := s.step(shell(line, fmt.Sprint("LSB_JOBEXIT_STAT=", wait)))
		end.PostExecFailed = end.PostExecFailed || err != nil || status != 0
		s.sweep()
	}
}
