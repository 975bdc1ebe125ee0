package launch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// recipientsOf reads "NAME[:PARENT] [<PIPE] [>PIPE] [handles] [own]; ...". A process's ID is its place, from 1.
func recipientsOf(written string) (all []recipient, names []string) {
	for process := range strings.SplitSeq(written, ";") {
		words := strings.Fields(process)
		name, parent, _ := strings.Cut(words[0], ":")
		r := recipient{pid: len(all) + 1, parent: slices.Index(names, parent) + 1, name: name}
		for _, word := range words[1:] {
			switch word[0] {
			case '<':
				r.pipes[0] = word[1:]
			case '>':
				r.pipes[1] = word[1:]
			case 'h':
				r.caught = 1<<(syscall.SIGUSR1-1) | 1<<(syscall.SIGTERM-1)
			case 'o':
				r.caught = 1 << (finishSignal - 1)
			}
		}
		all, names = append(all, r), append(names, name)
	}
	return all, names
}

func TestWhoGetsASignal(t *testing.T) {
	for _, tc := range []struct {
		name, processes string
		ending          bool
		want            string
	}{
		{"all, if none handles it", "sh own; prog:sh", false, "sh=10 prog=10"},
		{"not those above a handler", "sh own; script:sh; prog:script handles", false, "prog=10"},
		{"a handler's children", "script handles; sleep:script", false, "script=10 sleep=10"},
		{"a killed job starts nothing more", "sh own; script:sh; prog:script handles", true, "sh=64 script=10 prog=10"},
		{"not the rest of a pipeline", "cat >a; prog <a >b handles; grep <b >c; tee <c", true, "prog=10"},
		{"one that only shares a handler's output", "script >a handles; sleep:script >a; tee <a", false, "script=10 sleep=10"},
		{"not what its script prints to", "script >a; tee:script <a; prog:script >b handles", false, "prog=10"},
		{"another pipeline", "prog handles; yes >a; wc <a", false, "prog=10 yes=10 wc=10"},
	} {
		all, names := recipientsOf(tc.processes)
		sent, _ := route(all, syscall.SIGUSR1, tc.ending)
		var got []string
		for _, pid := range slices.Sorted(maps.Keys(sent)) {
			got = append(got, fmt.Sprintf("%s=%d", names[pid-1], sent[pid]))
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: of %q, got %v, want %s", tc.name, tc.processes, got, tc.want)
		}
	}
}
