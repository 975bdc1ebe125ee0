package slurm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"basalt/pkg/job"
)

// streams is the files of a step's tasks. srun opens them itself, on its own host.
type streams struct {
	*srun
	opened map[string]*sink // by name
	lines  []*lineWriter
}

// sink is a file that tasks take turns to write.
type sink struct {
	sync.Mutex
	io.Writer
}

// reader returns the one task that --input names, if it names one.
func (s *streams) reader() (task int, named bool) {
	task, err := strconv.Atoi(s.stdin)
	return task, err == nil || s.pty
}

func (s *streams) isReadBy(task int) bool {
	only, named := s.reader()
	return !strings.EqualFold(s.stdin, "none") && (!named || task == only)
}

func (s *streams) input() (*os.File, error) {
	if _, named := s.reader(); named || s.stdin == "" || strings.EqualFold(s.stdin, "all") || strings.EqualFold(s.stdin, "none") {
		return os.Stdin, nil
	}
	return os.Open(s.stdin)
}

// outputs returns those of one task among so many.
func (s *streams) outputs(task job.Naming, tasks int) (stdout, stderr io.Writer, err error) {
	if s.pty {
		to := either[io.Writer](task.TaskID == 0, os.Stdout, io.Discard)
		return to, to, nil
	}
	stdout, outErr := s.open(s.stdout, os.Stdout, task, tasks)
	stderr, err = s.open(cmp.Or(s.stderr, s.stdout), os.Stderr, task, tasks)
	return stdout, stderr, cmp.Or(outErr, err)
}

func (s *streams) open(pattern string, own *os.File, task job.Naming, tasks int) (_ io.Writer, err error) {
	name, file := task.Expand(pattern), own
	switch {
	case strings.EqualFold(pattern, "none"):
		return io.Discard, nil
	case pattern == "", strings.EqualFold(pattern, "all"):
		name = own.Name()
	case s.opened[name] == nil:
		if file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND|either(s.appends, 0, os.O_TRUNC), 0o666); err != nil {
			return nil, err
		}
	}
	if s.opened[name] = cmp.Or(s.opened[name], &sink{Writer: file}); tasks == 1 && !s.label {
		return s.opened[name].Writer, nil
	}
	w := &lineWriter{to: s.opened[name]}
	if s.lines = append(s.lines, w); s.label {
		w.label = fmt.Sprintf("%*d: ", len(strconv.Itoa(tasks-1)), task.TaskID)
	}
	return w, nil
}

// flush writes the last lines that have no end.
func (s *streams) flush() (err error) {
	for _, w := range s.lines {
		if len(w.begun) > 0 {
			err = errors.Join(err, w.write(append(w.begun, either(s.label, "\n", "")...)))
		}
	}
	return err
}

// lineWriter keeps one task's lines whole among the others'.
type lineWriter struct {
	to    *sink
	label string
	begun []byte
}

// maxLine is the most that waits for the end of its line.
const maxLine = 64 << 10

func (w *lineWriter) Write(data []byte) (int, error) {
	w.begun = append(w.begun, data...)
	whole := bytes.LastIndexAny(w.begun, either(w.label == "", "\r\n", "\n")) + 1
	if len(w.begun) > maxLine && whole == 0 {
		whole = len(w.begun)
	}
	err := w.write(w.begun[:whole])
	w.begun = append(w.begun[:0], w.begun[whole:]...)
	return len(data), err
}

func (w *lineWriter) write(lines []byte) error {
	if len(lines) == 0 {
		return nil
	}
	var labelled []byte
	for line := range bytes.Lines(lines) {
		labelled = append(append(labelled, w.label...), line...)
	}
	w.to.Lock()
	defer w.to.Unlock()
	_, err := w.to.Write(labelled)
	return err
}
