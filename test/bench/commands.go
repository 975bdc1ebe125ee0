package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	lsfcmd "basalt/pkg/cli/lsf"
	"basalt/pkg/job"
)

// everyCommand has at least one line for each command. RUN, PEND and DONE stand for the ID of such a job, and ARRAY for an array's.
const everyCommand = `bsub -H -o /dev/null true
bjobs
bjobs -w -p
bjobs -W
bjobs -o jobid
bjobs -o all -json
bjobs -r
bjobs -sum
bjobs -psum
bjobs -A
bjobs -J fill-7
bjobs -u nobody
bjobs ARRAY
bjobs ARRAY[7]
bjobs -l PEND
bjobs -o stat DONE
bhist
bhist -l DONE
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
bqueues -l
bhosts
bhosts -l
bhosts -gpu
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
lshosts -gpu
lsload
lsload -gpu
lsinfo
lsclusters
badmin hreboot
bctrld start sbd all
lsfrestart !
lsfshutdown !
lsfstartup !
bkill 0 !`

// commands times each command with 10,000 jobs on 2 hosts, and then with ten times as many of both. The GPUs are full, and the rest pend.
func (b *bench) commands() error {
	for _, name := range lsfcmd.Names() {
		if !regexp.MustCompile("(?m)^" + name).MatchString(everyCommand) {
			return errors.New("no line times " + name)
		}
	}
	const wholeGPU = "num=1:mig=7/7"
	jobs := scaled(10000) * b.times
	done, doneErr := submitted("bsub -K", "true")
	running, runningErr := submitted("bsub -m host1 -n 2", "sleep 3600")
	_, startErr := run("bwait -w", "started("+running+")")
	_, fillErr := fill(jobs, job.Option{Name: "gpu", Value: wholeGPU})
	array, arrayErr := submitted("bsub -gpu "+wholeGPU+" -J", fmt.Sprintf("array[1-%d]", max(jobs/10, 7)), "true")
	pending, err := submitted("bsub -gpu "+wholeGPU, "sleep 3600")
	if err = errors.Join(err, doneErr, runningErr, startErr, fillErr, arrayErr, os.Setenv("LSB_JOBID", running)); err != nil {
		return err
	}
	if err = cmp.Or(awaitFullGPUs(), b.streaming("", "bjobs -l")); err != nil {
		return err
	}
	return b.timeLines("", everyCommand, strings.NewReplacer("RUN", running, "PEND", pending, "DONE", done, "ARRAY", array))
}
