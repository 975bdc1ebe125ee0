package lsf

import (
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"golang.org/x/term"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/stream"
)

// attendance is bsub's part in an interactive job.
type attendance struct {
	*console
	id       job.ID
	pty      bool
	relay    *relay
	attached atomic.Bool
}

// attend is bsub -I. It returns the job's exit code.
func attend(c *console, id job.ID, pty bool) error {
	exit, err := c.attend(id, pty, func() { c.notef("<<Waiting for dispatch ...>>") }, func(j *job.Job) { announceHost(c, j) })
	if err != nil {
		return err
	} else if exit.Failure != "" {
		c.notef("%s.", exit.Failure)
	}
	return codeOf(exit.Code, exit.Failure)
}

// attend joins the user's terminal to a job, until that ends.
func (c *console) attend(id job.ID, pty bool, waiting func(), starting func(*job.Job)) (stream.Exit, error) {
	a := &attendance{console: c, id: id, pty: pty, relay: newRelay(os.Stdout, c.errs)}
	c.cluster.OnWait = nil
	signals := CatchSignals(syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGWINCH)
	go a.passSignals(signals)
	waiting()
	for {
		records, err := awaitJob(c, id, "started")
		if err != nil {
			return stream.Exit{}, err
		}
		switch j := records[0].Job; {
		case j.End != nil:
			return stream.Exit{Code: j.End.Code, Failure: string(j.End.Reason)}, nil
		case j.Allocation != nil:
			starting(j)
			if exit, err := a.converse(); !notRunning(err) { // or else its pre-exec command failed, or its host
				return exit, err
			}
		}
	}
}

// makeRaw leaves Ctrl-C and echo to the job's terminal, if the input is a terminal too.
func makeRaw(in *os.File) (restore func()) {
	before, err := term.MakeRaw(int(in.Fd()))
	return func() {
		if err == nil {
			_ = term.Restore(int(in.Fd()), before) // the terminal may have hung up
		}
	}
}

func (a *attendance) converse() (stream.Exit, error) {
	if a.pty {
		defer makeRaw(a.in)()
	}
	if !a.attached.Swap(true) {
		go feedAll(audience{a.relay}, a.in)
	}
	return a.relay.run(a.console, api.Attachment{Purpose: api.ToTerminal, Job: job.Key{ID: a.id}, Window: window()})
}

func window() api.Window {
	for _, f := range []*os.File{os.Stdin, os.Stdout} {
		if columns, rows, err := term.GetSize(int(f.Fd())); err == nil {
			return api.Window{Rows: uint16(rows), Columns: uint16(columns)}
		}
	}
	return api.Window{}
}

// passSignals kills a job that has not started, or whose user has gone. bsub then ends as the job does.
func (a *attendance) passSignals(signals chan os.Signal) {
	for s := range signals {
		switch {
		case s == syscall.SIGWINCH:
			a.relay.Send(stream.Frame{Window: new(window())})
		case a.attached.Load() && (s == syscall.SIGINT || s == syscall.SIGQUIT):
			a.relay.Send(stream.Frame{Signal: int(s.(syscall.Signal))})
		default:
			signal.Reset(s) // a second one ends bsub, even if the cluster is away
			kill := api.JobControl{Action: job.Action{Verb: job.Terminate}}
			kill.Selection.Filter.Targets = []job.Target{{ID: a.id}}
			if _, err := call(a.console, api.Control, kill); err != nil {
				fmt.Fprintln(a.errs, err)
			}
		}
	}
}
