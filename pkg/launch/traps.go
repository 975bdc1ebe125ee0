package launch

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

// bashScriptFD is the descriptor on which bash reads its script.
const bashScriptFD = 255

// scriptWait bounds the reading of scripts, which may be on a dead mount.
const scriptWait = time.Second

// trapsExit recognizes a bash with a trap on EXIT. It then catches every fatal signal, only to run that trap and die.
func (r recipient) trapsExit() bool {
	return r.caught.has(syscall.SIGILL) && r.caught.has(syscall.SIGVTALRM) && r.caught.has(syscall.SIGSYS) && r.isBash()
}

func (r recipient) isBash() bool {
	program, _ := os.Readlink(procFile(r.pid, "exe")) // its name is the script's, if that was executed
	return strings.HasSuffix(program, "/bash")
}

// untrapped returns the shells that catch a signal only for their trap on EXIT. /proc cannot tell that from a true trap, so their scripts decide.
func (p *Plan) untrapped(all []recipient, signal syscall.Signal) []int {
	shells := slices.DeleteFunc(slices.Clone(all), func(r recipient) bool { return !r.trapsExit() })
	if len(shells) == 0 {
		return nil
	}
	found := make(chan []int, 1)
	go func() {
		var pids []int
		for _, r := range shells {
			if script, err := p.scriptOf(r.pid); err == nil && !namesSignal(script, signal) {
				pids = append(pids, r.pid)
			}
		}
		found <- pids
	}()
	select {
	case pids := <-found:
		return pids
	case <-time.After(scriptWait):
		return nil
	}
}

// scriptOf returns the file that a bash reads, or else its arguments.
func (p *Plan) scriptOf(pid int) (string, error) {
	if _, err := os.Lstat(descriptor(pid, bashScriptFD)); err != nil {
		arguments, err := os.ReadFile(procFile(pid, "cmdline"))
		return string(arguments), err
	}
	file, err := p.Account.Open(descriptor(pid, bashScriptFD))
	if err != nil {
		return "", err
	}
	defer file.Close()
	script, err := io.ReadAll(io.LimitReader(file, api.MaxScript))
	return string(script), err
}

// namesSignal reports whether a script names a signal outside its comments, or gives its number beside a trap.
func namesSignal(script string, signal syscall.Signal) bool {
	name := job.SignalName(int(signal))
	for line := range strings.Lines(strings.ToUpper(script)) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		words := strings.FieldsFunc(line, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
		byNumber := slices.Contains(words, "TRAP") && slices.Contains(words, strconv.Itoa(int(signal)))
		if byNumber || slices.Contains(words, name) || slices.Contains(words, "SIG"+name) {
			return true
		}
	}
	return false
}
