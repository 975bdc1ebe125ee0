package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/client"
	"basalt/pkg/job"
)

// fill submits jobs through the Go client, since a command for each would take too long. They differ as real ones do.
func fill(count int, options ...job.Option) error {
	cluster, err := client.New()
	if err != nil {
		return err
	}
	const parallel = 64
	failures := make([]error, parallel)
	var all sync.WaitGroup
	for first := range parallel {
		all.Go(func() {
			for i := first; i < count && failures[first] == nil; i += parallel {
				own := []job.Option{{Name: "J", Value: fmt.Sprint("fill-", i%1000)}, {Name: "o", Value: os.DevNull}, {Name: "R", Value: fmt.Sprintf("rusage[mem=%d]", 1+i%20)}}
				s := api.Submission{Command: fmt.Sprint("sleep 3600 # ", i), Dir: "/", Env: []string{"PATH=/usr/bin:/bin"}, Options: append(own, options...)}
				_, failures[first] = client.Call(context.Background(), cluster, api.Submit, s)
			}
		})
	}
	all.Wait()
	return errors.Join(failures...)
}

var submittedID = regexp.MustCompile(`<(\d+)>`)

func submitted(command string, last ...string) (string, error) {
	out, err := run(command, last...)
	if err != nil {
		return "", err
	}
	return string(submittedID.FindSubmatch(out)[1]), nil
}

// everyCommand has at least one line for each command. RUN, PEND and DONE stand for the ID of such a job.
// A line after + is not timed, and lets the one before it be repeated.
const everyCommand = `bsub -H -o /dev/null true + bkill -J true
bjobs
bjobs -w -p
bjobs -o all -json
bjobs -r
bjobs -sum
bjobs -J fill-7
bjobs -l PEND
bjobs -o stat DONE
bhist
bhist -l DONE
bacct
bacct -l DONE
bpeek RUN
bwait -w done(DONE)
blaunch host1 true
bkill -s URG RUN
bstop PEND + bresume PEND
bresume PEND + bstop PEND
brequeue -d -H DONE + bkill -d DONE
bmod -W 600 PEND
bswitch idle PEND
btop PEND
bbot PEND
bpost -d note PEND
bread PEND
bqueues
bhosts
bhosts -gpu -map
busers
bapp
blimits
bmgroup
bugroup
bparams
badmin showstatus
badmin reconfig
lsadmin showconf lim
lsid
lshosts
lsload
lsinfo
lsclusters`

// commands times each command while so many jobs fill the slots and wait.
func (b *bench) commands(jobs int) error {
	for _, name := range lsf.Names() {
		if !regexp.MustCompile("(?m)^" + name).MatchString(everyCommand) {
			return errors.New("no line times " + name)
		}
	}
	done, doneErr := submitted("bsub -K", "true")
	running, runningErr := submitted("bsub -J fill -n 60", "sleep 3600")
	_, startErr := run("bwait -w", "started("+running+")")
	fillErr := fill(jobs - 2)
	pending, err := submitted("bsub -J fill -n 2", "sleep 3600")
	if err = errors.Join(err, doneErr, runningErr, startErr, fillErr, os.Setenv("LSB_JOBID", running)); err != nil {
		return err
	}
	ids := strings.NewReplacer("RUN", running, "PEND", pending, "DONE", done)
	for line := range strings.Lines(everyCommand) {
		row, _, _ := strings.Cut(strings.TrimSpace(line), " + ")
		command, between, _ := strings.Cut(ids.Replace(strings.TrimSpace(line)), " + ")
		var each []float64
		for began := time.Now(); len(each) < 3 || len(each) < 101 && time.Since(began) < time.Second; {
			if between != "" {
				_, _ = run(between) // the first has nothing to undo
			}
			once, _, err := timed(1, 1, command)
			if each = append(each, once...); err != nil {
				return err
			}
		}
		slices.Sort(each)
		b.record("`"+row+"`", each[len(each)/2])
	}
	return nil
}

// history times the queries about a job that only history has, among so many others.
func (b *bench) history(jobs int) error {
	params, _ := filepath.Glob(filepath.Join(client.EnvDir(), "lsbatch/*/configdir/lsb.params"))
	err := os.WriteFile(strings.Join(params, ""), []byte("Begin Parameters\nCLEAN_PERIOD=1\nEnd Parameters\n"), 0o644)
	_, reconfigErr := run("badmin reconfig")
	id, submitErr := submitted("bsub -K -J wanted -gpu num=2:mig=2/2", "true")
	err = errors.Join(err, reconfigErr, submitErr)
	const batch = 20000
	for left := jobs; left > 0 && err == nil; left -= batch {
		if err = fill(min(left, batch), job.Option{Name: "H"}); err == nil {
			_, err = run("bkill 0")
		}
	}
	if err != nil {
		return err
	}
	err = until("history to have them all", func() (bool, error) {
		out, err := run("bjobs -a")
		return !jobRow.Match(out), err
	})
	if out, _ := run("bacct"); err == nil && !regexp.MustCompile(fmt.Sprintf(`exited jobs: +%d\n`, jobs)).Match(out) {
		err = fmt.Errorf("bacct does not count %d jobs: %s", jobs, out)
	}
	return errors.Join(err, b.median("`lsid`, which reads no job", 201, "lsid"), b.median("`bhist -l ID`", 201, "bhist -l", id), b.median("`bjobs -o stat ID`", 201, "bjobs -o stat", id),
		b.median("`bjobs -aJ NAME`", 201, "bjobs -aJ wanted"), b.median("`bjobs -aJ '*PART*'`", 3, "bjobs -aJ *ante*"), b.median("`bacct`", 3, "bacct"))
}

// scales are the tables that compare Basalt with itself, at two sizes.
var scales = []struct {
	name, unit string
	sizes      [2]int
	run        func(*bench, int) error
}{
	{"commands", "jobs", [2]int{10, 100_000}, (*bench).commands},
	{"history", "other finished jobs", [2]int{0, 1_000_000}, (*bench).history},
}

func compareScales() error {
	for _, scale := range scales {
		if !wanted(scale.name) {
			continue
		}
		var columns [2][]figure
		for i, size := range scale.sizes {
			var err error
			if columns[i], err = measure(fmt.Sprint(scale.name, ":", size), "sh", "-c", withBasalt, "1"); err != nil {
				return err
			}
		}
		fmt.Printf("\n| Median ms | %d %s | %d | Ratio |\n| --- | ---: | ---: | ---: |\n", scale.sizes[0], scale.unit, scale.sizes[1])
		for i, small := range columns[0] {
			large := columns[1][i].Value
			fmt.Printf("| %s | %s | %s | %s× |\n", small.Row, rounded(small.Value), rounded(large), rounded(large/small.Value))
		}
	}
	return nil
}
