package lsf

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/table"
	"basalt/pkg/client"
	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/text"
	"basalt/test/fuzzing"
)

func FuzzWhatACommandReads(f *testing.F) {
	checks := []func(*testing.T, string){checkOptions, checkScript, checkFormat, checkFilter, checkTimes, checkReply}
	var reply bytes.Buffer
	var brief api.BriefJobs
	brief.Add(someJob())
	_ = codec.Write(&reply, api.Reply{Result: codec.Marshal(api.JobList{Brief: []api.BriefJobs{brief}}), More: true}) // a buffer takes everything
	_ = codec.Write(&reply, api.Reply{Result: codec.Marshal(api.JobList{Jobs: []api.JobInfo{someJob()}})})
	for i, seeds := range [][]string{
		{"-Hrq idle –n4 -o out -b 20:30 -R a -R b -env 'all, ~A, B=1' -- x", "-noheader -aJ x -u all -C .-2, -s 9 1[2]"},
		{"#!/bin/sh\r\n#BSUB -J “a b” -R x \\\r\n#BSUB -n 2 # why\r\n# bsub -q x\r\n#bsub -q y\r\ntrue", "#BSUB -J \\\n" + strings.Repeat("a\\\n", 20000), strings.Repeat("#BSUB -R a\n", 5000)},
		{"id name:-3 stat: mem:8:G delimiter=','", "all"},
		{"LSB_SUB_QUEUE=\"a b\"\n# c\nLSB_SUB_MAX_NUM_PROCESSORS=4\nLSB_SUB_RLIMIT_RUN=90\nLSB_SUB_HOLD=Y\nLSB_SUB_JOB_NAME=SUB_RESET\nLSB_SUB_COMMAND_LINE='$x `y`'"},
		{"2:29:0:0", "31:23:59", "2030:1:1:0:0", "2026/10/22/09:00,.", ".-2/,10/", "9:"},
		{reply.String()},
	} {
		for _, seed := range seeds {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, input string) {
		fuzzing.Frugal(t, len(input), func() { checks[int(which)%len(checks)](t, input) })
	})
}

func someJob() api.JobInfo {
	return api.JobInfo{Status: job.Pending, Job: &job.Job{ID: 1, Index: 2, Spec: &job.Spec{Name: "a\x1b\"é", User: "ann", Array: &job.Array{}}}}
}

func quietConsole(name string) *console {
	return &console{command: commands()[slices.IndexFunc(commands(), func(c command) bool { return c.name == name })], out: bufio.NewWriter(io.Discard), errs: io.Discard}
}

func checkOptions(t *testing.T, line string) {
	words, _ := text.Words(line)
	for _, name := range []string{"bsub", "bmod", "bjobs", "bhist", "bkill", "bhosts"} {
		c := quietConsole(name)
		if operands, _ := c.table(c.command.create()).Scan(words); slices.ContainsFunc(operands, func(word string) bool { return !slices.Contains(words, word) }) {
			t.Fatalf("%s %q has the operands %q", name, words, operands)
		}
	}
	own := []string{"A=1", "B=2"}
	if chosen, _ := chooseVariables(own, line, false); slices.ContainsFunc(chosen, func(item string) bool { return strings.IndexByte(item, '=') < 1 }) {
		t.Fatalf("-env %q gives %q", line, chosen)
	}
}

// checkScript writes a script's options out again, and wants the same back.
func checkScript(t *testing.T, script string) {
	first, second, again := &bsub{}, &bsub{}, bytes.NewBufferString("#!/bin/sh\n")
	if first.readScript(quietConsole("bsub"), strings.NewReader(script)) != nil {
		return
	}
	for _, o := range first.given {
		if o.Name == "b" || o.Name == "t" || strings.HasPrefix(o.Value, "-") || strings.ContainsFunc(o.Value, func(r rune) bool { return r < ' ' || r > '~' }) {
			return // it has no one way of being written
		} else if again.WriteString("#BSUB -" + o.Name); o.Value != "" {
			again.WriteString(" " + text.Quote(o.Value))
		}
		again.WriteByte('\n')
	}
	if err := second.readScript(quietConsole("bsub"), again); err != nil || !slices.Equal(first.given, second.given) {
		t.Fatalf("%q come back as %q: %v", first.given, second.given, err)
	}
}

func checkFormat(t *testing.T, format string) {
	if strings.Count(strings.ToLower(format), "all") > 2 { // its output is large for a reason
		return
	}
	layout, err := style{}.jobFields().Parse(format)
	if err != nil {
		return
	}
	var plain, document bytes.Buffer
	w, info := bufio.NewWriter(&plain), someJob()
	layout.Row(w, &info)
	if w.Flush() != nil || !strings.Contains(format, "delimiter") && (bytes.Count(plain.Bytes(), []byte("\n")) != 1 || bytes.Contains(plain.Bytes(), []byte("\x1b"))) {
		t.Fatalf("-o %q shows %q", format, plain.Bytes())
	}
	w.Reset(&document)
	records := table.StartJSON(w, "bjobs", "JOBS", 1)
	records.Add(layout.Record(&info))
	if records.End(); w.Flush() != nil || !json.Valid(document.Bytes()) {
		t.Fatalf("-json -o %q shows %q", format, document.Bytes())
	}
}

// checkFilter takes what an esub wrote, and wants the next one to be shown one line for each value.
func checkFilter(t *testing.T, changes string) {
	path, p := filepath.Join(t.TempDir(), "changes"), parameters{jobOptions: &jobOptions{}, submission: &api.Submission{}}
	if err := os.WriteFile(path, []byte(changes), 0o600); err != nil {
		t.Fatal(err)
	}
	if eachAssignment(path, p.setVariable) != nil || eachAssignment(path, p.set) != nil {
		return
	}
	for line := range strings.Lines(string(p.file(false))) {
		if words, err := text.Words(strings.TrimSuffix(line, "\n")); err != nil || len(words) != 1 || !strings.HasPrefix(line, "LSB_SUB") {
			t.Fatalf("the next filter is shown %q", line)
		}
	}
}

func checkTimes(t *testing.T, written string) {
	now := time.Date(2027, 1, 31, 23, 59, 30, 0, time.FixedZone("", -9000))
	if at, err := parseFuture(written, now); err == nil && strings.Count(written, ":") < 4 && (at.Before(now.Add(-time.Minute)) || at.After(now.AddDate(9, 0, 0))) {
		t.Fatalf("%q is %v", written, at)
	}
	if p, err := parsePeriod(written, now); err == nil && p.Before != 0 && p.Before <= p.From {
		t.Fatalf("%q is %+v", written, p)
	}
}

// checkReply plays a lim that answers a listing with the input. The client must fail, or give records that can be used.
func checkReply(t *testing.T, answer string) {
	dir, err := os.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	lim, err := net.Listen("unix", api.SocketPath(dir, api.LimSocket))
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		if conn, err := lim.Accept(); err == nil {
			if codec.Read(conn, api.MaxRequest, new(api.Request)) == nil {
				_, _ = io.WriteString(conn, answer) // the client may stop reading
				_ = codec.Write(conn, api.Reply{Error: api.Errorf("that is all")})
			}
			conn.Close()
		}
	}()
	defer lim.Close()
	list, _ := (&client.Client{RunDir: dir.Name(), Patience: 20 * time.Millisecond}).Jobs(t.Context(), api.JobQuery{})
	for info := range list.Records() {
		if info.Job == nil || info.Job.Spec == nil {
			t.Fatalf("a record lacks its job: %+v", info)
		}
		info.Job.Status()
	}
}
