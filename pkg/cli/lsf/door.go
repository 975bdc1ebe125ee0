package lsf

import (
	"bufio"
	"context"
	"io"
	"os"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/stream"
)

// Door lets the commands of other batch systems do what bsub, bjobs and blaunch do, by the same code.
type Door struct{ c *console }

// Open returns the door of the command with that name.
func Open(name string) Door {
	return Door{&console{ctx: context.Background(), command: command{name: name}, in: os.Stdin, out: bufio.NewWriter(os.Stdout), errs: os.Stderr}}
}

// Out is stdout, which the command flushes at its end.
func (d Door) Out() *bufio.Writer { return d.c.out }

// Notef writes a line to stderr, with nothing in it that a terminal would obey.
func (d Door) Notef(format string, args ...any) { d.c.notef(format, args...) }

// Call makes a call that has one result.
func Call[Args, Result any](d Door, method api.Method[Args, Result], args Args) (Result, error) {
	return call(d.c, method, args)
}

// EachJobs passes on a listing part by part.
func (d Door) EachJobs(query api.JobQuery, take func(api.JobList) error) error {
	return d.c.eachJobs(query, take)
}

// Submit passes a job through the site's filters to the cluster. The directory and the umask are this process's.
func (d Door) Submit(s api.Submission) (api.Submitted, error) {
	b := &bsub{Submission: s, jobOptions: jobOptions{given: s.Options}}
	filters, err := b.prepare(d.c, nil)
	if b.Env = s.Env; err == nil {
		err = b.filter(d.c, filters)
	}
	if err != nil {
		return api.Submitted{}, err
	}
	return call(d.c, api.Submit, b.Submission)
}

// AwaitEnd returns the records of a job or an array once all have ended.
func (d Door) AwaitEnd(id job.ID) ([]api.JobInfo, error) { return awaitJob(d.c, id, "ended") }

// Attend joins the user's terminal to an interactive job. It calls waiting once Ctrl-C would kill
// the job, and starting each time that the job is given hosts.
func (d Door) Attend(id job.ID, pty bool, waiting func(), starting func(*job.Job)) (stream.Exit, error) {
	return d.c.attend(id, pty, waiting, starting)
}

// RunTasks runs tasks in a job until all have ended. Each gets the signals that arrive.
func (d Door) RunTasks(key job.Key, tasks []Task, input io.Reader, signals <-chan os.Signal, ended func(task int, exit stream.Exit, err error)) {
	d.c.runTasks(key, tasks, input, signals, ended)
}

// ReadScript returns a script as text with Unix line ends.
func ReadScript(r io.Reader) (string, error) { return readScriptText(r) }

// ShellWords joins words so that a shell gives them back unchanged.
func ShellWords(words []string) string { return shellWords(words, true) }

// ChooseVariables picks from an environment by a list such as "all,X=1".
func ChooseVariables(own []string, choice string) ([]string, error) {
	return chooseVariables(own, choice, false)
}

// ExitCode is the code with which a command that has waited for a job ends.
func ExitCode(exit stream.Exit) int { return int(codeOf(exit.Code, exit.Failure)) }

// Product names Basalt and its build.
func Product() string { return product() }
