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

// attend joins the user's terminal to a job, and returns the job's exit code.
func attend(c *console, id job.ID, pty bool) error {
	a := &attendance{console: c, id: id, pty: pty, relay: newRelay(os.Stdout, c.errs)}
	c.cluster.OnWait = nil
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGWINCH)
	go a.passSignals(signals)
	c.notef("<<Waiting for dispatch ...>>")
	for {
		records, err := awaitJob(c, id, "started")
		if err != nil {
			return err
		}
		var exit stream.Exit
		switch j := records[0].Job; {
		case j.End != nil:
			exit = stream.Exit{Code: j.End.Code, Failure: string(j.End.Reason)}
		case j.Allocation == nil:
			continue
		default:
			announceHost(c, j)
			if exit, err = a.converse(); notRunning(err) { // its pre-exec command failed, or its host
				continue
			} else if err != nil {
				return err
			}
		}
		if exit.Failure != "" {
			c.notef("%s.", exit.Failure)
		}
		return codeOf(exit.Code, exit.Failure)
	}
}

func (a *attendance) converse() (stream.Exit, error) {
	if a.pty {
		// Raw mode leaves Ctrl-C and echo to the job's terminal. It fails where stdin is none.
		if before, err := term.MakeRaw(int(a.in.Fd())); err == nil {
			defer term.Restore(int(a.in.Fd()), before) //nolint:errcheck // the terminal may have hung up
		}
	}
	if !a.attached.Swap(true) {
		go a.relay.feed(a.in)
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
