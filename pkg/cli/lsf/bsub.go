package lsf

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/job"
)

const bsubAbsent = "B C D E Ep F G I IS ISp ISs IX Ip Is Jd L Lp M N Ne P Q S T U W We XF Zs a alloc_flags app ar b c " +
	"clusters cn_cu cn_mem core_isolation csm cwd data datachk datagrp env eptl ext extsched f freq g hl hostfile i is " +
	"jobaff jsdl jsm json k ln_mem ln_slots m mig network nnodes notify outdir p pack ptl r rcacct rn rnc s sla smt " +
	"sp stage step_cgroup t ti tty u ul v w wa wt x yaml"

type bsub struct {
	api.Submission
	wait  bool
	lines map[[2]string]int // the script's line for an option, and for the option with its value
}

func (b *bsub) options() []option.Option {
	output := func(name string, to *job.Output, overwrite bool, help string) option.Option {
		return option.Option{Name: name, Value: option.File, Help: help, Set: func(path string) error {
			*to = job.Output{Path: path, Overwrite: overwrite}
			return nil
		}}
	}
	return []option.Option{
		option.Text("gpu", "request", &b.GPU, `GPUs or MIG devices, such as "num=2:mig=4/4", or - for the defaults`),
		{Name: "R", Value: "requirement", Help: `resources, such as "rusage[mem=4GB]"; may be repeated`, Set: func(s string) error {
			b.ResReqs = append(b.ResReqs, s)
			return nil
		}},
		{Name: "q", Value: "queues", Help: "the queue; of several, the first that takes the job", Set: func(s string) error {
			b.Queues = strings.Fields(s)
			return nil
		}},
		{Name: "n", Value: "tasks", Help: "the number of job slots, all on one host", Set: b.setTasks},
		{Name: "J", Value: "name", Help: "the job's name", Set: b.setName},
		output("o", &b.Stdout, false, "append the output to this file; %J is the job's ID"),
		output("oo", &b.Stdout, true, "as -o, but overwrite"),
		output("e", &b.Stderr, false, "append the error output to this file, and not to the output"),
		output("eo", &b.Stderr, true, "as -e, but overwrite"),
		option.Flag("H", &b.Held, "hold the job until bresume"),
		option.Flag("K", &b.wait, "wait for the job, and exit with its code"),
	}
}

func (b *bsub) setTasks(s string) (err error) {
	least, most, ranged := strings.Cut(s, ",")
	if b.Tasks, err = strconv.Atoi(strings.TrimSpace(least)); err != nil || b.Tasks < 1 || b.Tasks > api.MaxTasks {
		return fmt.Errorf("want a whole number from 1 to %d", api.MaxTasks)
	}
	if ranged && strings.TrimSpace(most) != strings.TrimSpace(least) {
		return errors.New("a range of tasks is not implemented; give one number")
	}
	return nil
}

func (b *bsub) setName(s string) error {
	if open := strings.LastIndexByte(s, '['); open >= 0 {
		indices, throttle, closed := strings.Cut(s[open+1:], "]")
		if closed && indices != "" && strings.Trim(indices, "0123456789-,: ") == "" && strings.Trim(throttle, "%0123456789") == "" {
			return errors.New("job arrays are not implemented; submit the elements one by one")
		}
	}
	b.Name = s
	return nil
}

func (b *bsub) run(c *console, words []string) (err error) {
	var warnings []string
	if len(words) > 0 {
		b.Command = shellLine(words)
	} else if warnings, err = b.readScript(c); err != nil {
		return err
	}
	if b.Dir, err = os.Getwd(); err != nil {
		return fmt.Errorf("the current directory cannot be found (%w); change to one that exists", err)
	}
	b.Env, b.Umask = os.Environ(), uint32(syscall.Umask(0))
	syscall.Umask(int(b.Umask))
	submitted, err := call(c, api.Submit, b.Submission)
	if err != nil {
		return b.placed(err)
	}
	line := fmt.Sprintf("Job <%d> is submitted to %s <%s>.", submitted.Job, either(len(b.Queues) == 0, "default queue", "queue"), submitted.Queue)
	if _, quiet := os.LookupEnv("BSUB_QUIET"); !quiet {
		if _, toStderr := os.LookupEnv("BSUB_STDERR"); toStderr {
			c.notef("%s", line)
		} else if c.printf("%s\n", line); c.out.Flush() != nil {
			c.notef("%s", line)
			return exitCode(failure)
		}
	}
	for _, warning := range append(warnings, submitted.Warnings...) {
		c.notef("Warning: %s.", warning)
	}
	if b.wait {
		return awaitJob(c, submitted.Job)
	}
	return nil
}

// placed adds the script's line to a refusal of one of its options.
func (b *bsub) placed(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		if line := b.lines[[2]string{refusal.Option, refusal.Value}]; line > 0 {
			refusal.Advice = strings.TrimSpace(fmt.Sprintf("The option is on line %d of the script. %s", line, refusal.Advice))
		}
	}
	return err
}

func (*bsub) ending(err error) string {
	if outage, ok := errors.AsType[*client.OutageError](err); ok && outage.MaybeDone {
		return ". The job may have been submitted; look for it with bjobs -a before you submit it again."
	}
	return ". Job not submitted."
}

// neverRan is the exit code of bsub -K for a job that has none, or was killed and hid it.
const neverRan = 126

// awaitJob outlasts any outage, since the job does.
func awaitJob(c *console, id job.ID) error {
	c.notef("<<Waiting for dispatch ...>>")
	c.cluster.OnWait = nil
	for {
		end, err := call(c, api.Wait, id)
		if _, outage := errors.AsType[*client.OutageError](err); err != nil && !outage {
			c.notef("%v", err)
			return exitCode(failure)
		}
		if end == nil {
			continue
		}
		if end.Code == job.NoCode {
			c.notef("%s.", end.Reason)
		}
		if c.notef("<<Job is finished>>"); end.Code <= 0 && end.Reason != "" {
			return exitCode(neverRan)
		}
		return exitCode(end.Code)
	}
}
