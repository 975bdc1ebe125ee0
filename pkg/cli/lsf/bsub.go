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

func (b *bsub) submit(c *console, words []string) (job.ID, error) {
	filters, err := b.prepare(c, words)
	if err == nil {
		err = b.filter(c, filters)
	}
	if err != nil {
		return 0, err
	}
	submitted, err := call(c, api.Submit, b.Submission)
	if err != nil {
		return 0, b.placed(err)
	}
	return submitted.Job, c.announce([]api.Submitted{submitted}, func(int) *bsub { return b })
}

// origin is what each of a command's jobs takes from its process.
type origin struct {
	dir   string
	env   []string
	umask int
}

// prepare fills in the submission, and returns the filters that it must pass.
func (b *bsub) prepare(c *console, words []string) (_ []filter, err error) {
	if err := b.readCommand(c, words); err != nil {
		return nil, err
	}
	if c.origin == nil {
		dir, err := os.Getwd()
		if err != nil {
			return nil, fmt.Errorf("the current directory cannot be found (%w); change to one that exists", err)
		}
		c.origin = &origin{dir, os.Environ(), syscall.Umask(0)}
		syscall.Umask(c.origin.umask)
	}
	b.Dir, b.Umask = c.origin.dir, uint32(c.origin.umask)
	b.OpenFiles = api.OpenFileLimit()
	if b.Env, err = chooseVariables(c.origin.env, b.variables, b.has("L")); err != nil {
		return nil, fmt.Errorf("-env %q: %w", b.variables, err)
	}
	filters, warnings, err := findFilters(c, b.written("a"))
	b.warnings = append(b.warnings, warnings...)
	return filters, err
}

func (b *bsub) filter(c *console, filters []filter) error {
	if err := runFilters(c, filters, &b.jobOptions, &b.Submission); err != nil {
		return err
	} else if b.wait && b.interactive() {
		return errors.New("-K and -I cannot be combined; keep one")
	}
	b.Options = b.given
	return nil
}

// announce gives the jobs' IDs, on stderr if stdout fails.
func (c *console) announce(taken []api.Submitted, asked func(int) *bsub) error {
	_, quiet := os.LookupEnv("BSUB_QUIET")
	_, toStderr := os.LookupEnv("BSUB_STDERR")
	line := func(i int) string {
		return fmt.Sprintf("Job <%d> is submitted to %s <%s>.", taken[i].Job, either(asked(i).has("q"), "queue", "default queue"), taken[i].Queue)
	}
	for i := range taken {
		if !quiet && toStderr {
			c.notef("%s", line(i))
		} else if !quiet {
			c.printf("%s\n", line(i))
		}
		c.warn(slices.Concat(asked(i).warnings, asked(i).repeats, taken[i].Warnings)...)
	}
	if c.out.Flush() == nil {
		return nil
	}
	for i := range taken {
		c.notef("%s", line(i))
	}
	return exitCode(failure)
}

func (*bsub) ending(err error) string {
	if outage, ok := errors.AsType[*client.OutageError](err); ok && outage.MaybeDone {
		return ". The job may have been submitted; look for it with bjobs -a before you submit it again."
	}
	return ". Job not submitted."
}
