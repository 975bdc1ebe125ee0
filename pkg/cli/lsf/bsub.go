package lsf

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/job"
)

type bsub struct {
	jobOptions
	api.Submission
	variables, pack string
	wait, verbatim  bool
	warnings        []string
}

func (b *bsub) options() []option.Option {
	return append(b.jobOptions.options(),
		option.Text("env", "variables", &b.variables, `which variables go with the job: "none", or such as "all, ~SECRET, X=1"`),
		option.Flag("K", &b.wait, "wait for the job, and exit with its code"),
		option.Flag("exec", &b.verbatim, "pass the command's words on as they are, with nothing left for a shell to expand"),
		option.Text("pack", option.File, &b.pack, "submit a job for each line of this file"),
	)
}

func (b *bsub) interactive() bool { return b.has("I", "Ip", "Is") }

func (b *bsub) run(c *console, words []string) error {
	if b.pack != "" {
		return b.submitPack(c, words)
	}
	id, err := b.submit(c, words)
	switch {
	case err != nil:
		return err
	case b.interactive():
		return c.afterSubmission(attend(c, id, !b.has("I")))
	case b.wait:
		return c.afterSubmission(awaitEnd(c, id))
	}
	return nil
}

// afterSubmission reports an error that must not end in "Job not submitted".
func (c *console) afterSubmission(err error) error {
	if _, said := errors.AsType[exitCode](err); err != nil && !said {
		c.report(nil, err)
		return exitCode(failure)
	}
	return err
}

func (b *bsub) submit(c *console, words []string) (_ job.ID, err error) {
	if err := b.readCommand(c, words); err != nil {
		return 0, err
	}
	if b.Dir, err = os.Getwd(); err != nil {
		return 0, fmt.Errorf("the current directory cannot be found (%w); change to one that exists", err)
	}
	if b.Env, err = chooseVariables(os.Environ(), b.variables, b.has("L")); err != nil {
		return 0, fmt.Errorf("-env %q: %w", b.variables, err)
	}
	b.Umask = uint32(syscall.Umask(0))
	syscall.Umask(int(b.Umask))
	warnings, err := runFilters(c, &b.jobOptions, &b.Submission)
	if err != nil {
		return 0, err
	} else if b.wait && b.interactive() {
		return 0, errors.New("-K and -I cannot be combined; keep one")
	}
	b.Options = b.given
	submitted, err := call(c, api.Submit, b.Submission)
	if err != nil {
		return 0, b.placed(err)
	}
	line := fmt.Sprintf("Job <%d> is submitted to %s <%s>.", submitted.Job, either(b.has("q"), "queue", "default queue"), submitted.Queue)
	if _, quiet := os.LookupEnv("BSUB_QUIET"); !quiet {
		if _, toStderr := os.LookupEnv("BSUB_STDERR"); toStderr {
			c.notef("%s", line)
		} else if c.printf("%s\n", line); c.out.Flush() != nil {
			c.notef("%s", line)
			return 0, exitCode(failure)
		}
	}
	c.warn(slices.Concat(b.warnings, warnings, submitted.Warnings)...)
	return submitted.Job, nil
}

func (*bsub) ending(err error) string {
	if outage, ok := errors.AsType[*client.OutageError](err); ok && outage.MaybeDone {
		return ". The job may have been submitted; look for it with bjobs -a before you submit it again."
	}
	return ". Job not submitted."
}
