package main

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// watched is a run of a command whose output is counted, and not kept.
type watched struct {
	cmd           *exec.Cmd
	began         time.Time
	bytes         int
	first, memory float64 // milliseconds until output, and the most MiB seen
}

func (w *watched) Write(p []byte) (int, error) {
	const step = 256 << 10
	if w.bytes == 0 {
		w.first = since(w.began)
	}
	if w.bytes/step < (w.bytes+len(p))/step {
		// Its usage at exit would count this process's memory, which it shared until exec.
		peak, _ := memoryMiB(fmt.Sprintf("/proc/%d/status", w.cmd.Process.Pid), "VmHWM") // it may have ended
		w.memory = max(w.memory, peak)
	}
	w.bytes += len(p)
	return len(p), nil
}

func watch(command string) (w *watched, took float64, err error) {
	words := strings.Fields(command)
	var complaint bytes.Buffer
	w = &watched{cmd: exec.Command(words[0], words[1:]...), began: time.Now()}
	w.cmd.Stdout, w.cmd.Stderr = w, &complaint
	if err = w.cmd.Run(); err != nil {
		err = fmt.Errorf("%s: %w: %s", command, err, &complaint)
	}
	return w, since(w.began), err
}

// timeLines records each line's command, which it repeats for a quarter of a second. A command after +
// is not timed, and lets the one before it be repeated. A line that ends in ! runs once.
func (b *bench) timeLines(prefix, lines string, ids *strings.Replacer) error {
	for line := range strings.Lines(lines) {
		line, once := strings.CutSuffix(strings.TrimSpace(line), " !")
		shown, between, _ := strings.Cut(line, " + ")
		var each []float64
		var last *watched
		for began := time.Now(); len(each) == 0 || !once && len(each) < 41 && time.Since(began) < time.Second/4; {
			if between != "" {
				_, _ = run(ids.Replace(between)) // the first has nothing to undo
			}
			w, took, err := watch(ids.Replace(shown))
			if each, last = append(each, took), w; err != nil {
				return err
			}
		}
		b.record(figure{Row: prefix + "`" + shown + "`, ms", Value: median(each), Output: float64(last.bytes)})
	}
	return nil
}

// streaming records that a listing begins early and holds little.
func (b *bench) streaming(prefix, command string) error {
	w, took, err := watch(command)
	if err == nil && w.memory == 0 {
		err = errors.New(command + " is too short for its memory to be seen")
	}
	if err == nil {
		b.record(figure{Row: prefix + "`" + command + "`, ms", Value: took, Output: float64(w.bytes)})
		b.record(figure{Row: prefix + "`" + command + "`, % of that until the first line", Value: 100 * w.first / took})
		b.record(figure{Row: prefix + "`" + command + "`, the command's MiB", Value: w.memory})
	}
	return err
}
