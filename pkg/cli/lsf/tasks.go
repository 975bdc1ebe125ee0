package lsf

import (
	"io"
	"os"
	"slices"
	"syscall"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/job"
	"basalt/pkg/stream"
)

// Task is a program to run on one of a job's hosts, with its streams.
type Task struct {
	api.Task
	Host           string
	Stdout, Stderr io.Writer
	Reads          bool // it gets a copy of the input
}

// runTasks calls ended from its own goroutine.
func (c *console) runTasks(key job.Key, tasks []Task, input io.Reader, signals <-chan os.Signal, ended func(task int, exit stream.Exit, err error)) {
	var relays, readers []*relay
	var size api.Window
	if c.cluster.OnWait = nil; slices.ContainsFunc(tasks, func(t Task) bool { return t.Pty }) {
		size = window()
		defer makeRaw(c.in)()
	}
	endings := make(chan func())
	for i, task := range tasks {
		r := newRelay(task.Stdout, task.Stderr)
		if relays, task.ID = append(relays, r), client.NewID(); task.Reads {
			readers = append(readers, r)
		} else {
			r.Send(stream.Frame{Closed: true})
		}
		go func() {
			exit, err := r.run(c, api.Attachment{Purpose: api.ToTask, Job: key, Host: task.Host, Task: &task.Task, Window: size})
			r.Close() // so that the input does not wait for it
			endings <- func() { ended(i, exit, err) }
		}()
	}
	if len(readers) > 0 {
		go feedAll(readers, input)
	}
	for left := len(tasks); left > 0; {
		select {
		case report := <-endings:
			left--
			report()
		case s := <-signals:
			frame := stream.Frame{Signal: int(s.(syscall.Signal))}
			if s == syscall.SIGWINCH {
				frame = stream.Frame{Window: new(window())}
			}
			for _, r := range relays {
				r.Send(frame)
			}
		}
	}
}

// audience is the tasks that read one input.
type audience []*relay

func (a audience) Write(data []byte) (int, error) {
	frame, err := stream.Frame{Data: slices.Clone(data)}, io.ErrClosedPipe
	for _, r := range a {
		if r.Send(frame) {
			err = nil
		}
	}
	return len(data), err
}

// feedAll sends all of the input, and then its end.
func feedAll(to audience, input io.Reader) {
	_, _ = io.Copy(to, input) // the input ends where it cannot be read
	for _, r := range to {
		r.Send(stream.Frame{Closed: true})
	}
}
