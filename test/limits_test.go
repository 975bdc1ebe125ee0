package test

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// padded returns text of that size.
func padded(start, filler string, size int) string {
	return start + strings.Repeat(filler, size-len(start))
}

func nested(inner string, depth int) string {
	return strings.Repeat("(", depth) + inner + strings.Repeat(")", depth)
}

func repeated(item, between string, count int) string {
	return strings.Join(slices.Repeat([]string{item}, count), between)
}

// directives returns a script with a #BSUB line for each.
func directives(lines ...string) string {
	return "#BSUB " + strings.Join(lines, "\n#BSUB ") + "\ntrue\n"
}

// A limit's request is a script for bsub -H. Job 1 is called first, and job 2 is an array of 1,024.
var limits = []struct {
	what    string
	most    int
	request func(n int) string
}{
	{"script", 4 << 20, func(n int) string { return padded("true #", "x", n) }},
	{"environment", 2 << 20, func(n int) string { return directives("-env " + padded("X=", "x", n)) }},
	{"options", 256, func(n int) string { return directives(repeated("-R server", " ", n-1)) }},
	{"options that replace each other", 4096, func(n int) string { return directives(repeated("-q normal", " ", n-1)) }},
	{"name", 4094, func(n int) string { return directives("-J " + padded("", "x", n)) }},
	{"path", 4094, func(n int) string { return directives("-o " + padded("/", "x", n)) }},
	{"pre-exec command", 120 << 10, func(n int) string { return directives("-E " + padded("", "x", n)) }},
	{"tasks", 1 << 20, func(n int) string { return directives(fmt.Sprint("-n ", n)) }},
	{"GPUs", 1024, func(n int) string { return directives(fmt.Sprint("-gpu num=", n)) }},
	{"length of -gpu", 8192, func(n int) string { return directives("-gpu " + padded("num=1", ":", n)) }},
	{"length of -R", 8192, func(n int) string { return directives("-R '" + padded(repeated("ut<2", "&&", 1300), " ", n) + "'") }},
	{"length of all -R", 8192, func(n int) string { return directives("-R server", "-R '"+padded("server", " ", n-6)+"'") }},
	{"nesting of -R", 64, func(n int) string { return directives("-R " + nested("server", n)) }},
	{"alternatives of -R", 16, func(n int) string { return directives("-R " + repeated("{server}", "||", n)) }},
	{"parts of -R", 64, func(n int) string { return directives("-R " + repeated("1*{server}", "+", n)) }},
	{"length of -m", 120 << 10, func(n int) string { return directives("-m '" + padded(repeated("host1", " ", 20000), " ", n) + "'") }},
	{"patterns of -m", 4094, func(n int) string { return directives("-m '" + repeated("*", " ", n) + "'") }},
	{"length of -w", 120 << 10, func(n int) string { return directives("-w '" + padded(repeated("first", "&&", 17000), " ", n) + "'") }},
	{"nesting of -w", 64, func(n int) string { return directives("-w " + nested("1", n)) }},
	{"jobs of -w", 1 << 15, func(n int) string { return directives("-w " + repeated("1", "&&", n)) }},
	{"patterns of -w", 64, func(n int) string { return directives("-w " + repeated("fi*", "&&", n)) }},
	{"conditions beside a pairing", 1 << 18, func(n int) string { return directives("-J b[1-1024]", "-w 2[*]&&"+repeated("1", "&&", (n+1023)/1024)) }},
	{"ranges of an array", 1024, func(n int) string {
		indices := make([]string, n)
		for i := range indices {
			indices[i] = strconv.Itoa(i + 1)
		}
		return directives("-J a[" + strings.Join(indices, ",") + "]")
	}},
	{"index", 2000000, func(n int) string { return directives(fmt.Sprintf("-J a[%d]", n)) }},
	{"elements", 1 << 20, func(n int) string { return directives(fmt.Sprintf("-J a[1-%d:2,2-%[1]d:2]", n)) }},
}

// startCapped starts a cluster whose daemons die if one takes more than 512 MiB.
func startCapped(t *testing.T) *cluster {
	c, limit := newCluster(t), "524288"
	if slices.Contains(sure(buildinfo.ReadFile(filepath.Join(bin, "mbatchd")))(t).Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		limit = "unlimited" // the race detector maps terabytes
	}
	noError(t, os.Mkdir(c.work+"/site", 0o755), os.WriteFile(c.work+"/site/lsb.params", []byte("Begin Parameters\nMAX_JOB_ARRAY_SIZE=2000000\nEnd Parameters\n"), 0o644))
	c.must("/bin/sh", "-c", `ulimit -d "$0" && exec basalt up --dir "$1" --conf site`, limit, c.top)
	return c
}

func TestEachLimitIsTakenAndOneMoreIsRefused(t *testing.T) {
	c := startCapped(t)
	c.submit("-H", "-J", "first", "true")
	c.submit("-H", "-J", "second[1-1024]", "true")
	try := func(what string, most int, request func(n int) (script string, words []string)) {
		served := make(chan string)
		go func() {
			_, stderr, code := c.run("bsub", "-K", "true")
			served <- fmt.Sprint(code, " ", stderr)
		}()
		for _, n := range []int{most, most + 1} {
			script, words := request(n)
			cmd, began := c.command("bsub", append([]string{"-H"}, words...)...), time.Now()
			cmd.Stdin = strings.NewReader(script)
			out, err := cmd.CombinedOutput()
			switch said := strings.ReplaceAll(string(out), strings.Repeat("x", 50), ""); {
			case n == most && err != nil:
				t.Errorf("%s: %d is refused: %.600s", what, n, said)
			case n > most && (cmd.ProcessState.ExitCode() != 255 || !strings.Contains(said, strconv.Itoa(most)) || !strings.Contains(said, "Job not submitted") || len(out) > 1000):
				t.Errorf("%s: %d is not refused in a few words that give the limit: %.1200s", what, n, said)
			case n > most:
				t.Logf("%s: %d is refused in %v", what, n, time.Since(began).Round(time.Millisecond))
			}
		}
		if result := <-served; !strings.HasPrefix(result, "0 ") {
			t.Errorf("%s: another client's job meanwhile exits %s", what, result)
		}
	}
	try("command line", 120<<10, func(n int) (string, []string) { return "", []string{padded("true ", "x", n)} })
	for _, l := range limits {
		try(l.what, l.most, func(n int) (string, []string) { return l.request(n), nil })
	}
}
