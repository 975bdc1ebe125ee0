package torque

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
	"basalt/pkg/text"
	"basalt/pkg/zone"
)

type qsub struct {
	compat.Job
	asked
	stdout, stderr, join, keep     string
	shell, dir, workDir, arguments string
	dependency                     string
	variables                      []string
	allVariables, quiet            bool
	interactive, runsCommand       bool
}

var marking = compat.Marking{Prefix: "#PBS", Loose: true}

func newQsub(s *compat.Session) compat.Action { return &qsub{Job: compat.NewJob(s, job.Torque)} }

// letters is an option whose value is some letters, or n for none.
func letters(name, allowed, help string, set func(value string)) compat.Option {
	return compat.Option{Names: name, Value: allowed + "|n", Help: help, Set: func(value string) error {
		if value != "n" && (value == "" || strings.Trim(value, allowed) != "") {
			return fmt.Errorf("want n, or letters of %s", allowed)
		}
		set(value)
		return nil
	}}
}

func (q *qsub) Options() []compat.Option {
	return []compat.Option{
		{Names: "l", Value: "resources", Help: "such as nodes=1:ppn=4:gpus=1,walltime=1:00:00,mem=8gb", Set: q.setResources},
		{Names: "q", Value: "queue", Help: "the queue", Set: func(value string) error {
			name, _, _ := strings.Cut(value, "@")
			return q.Same("", "", "q", "").Set(name)
		}},
		compat.Text("N", "name", &q.JobName, "the job's name"),
		q.Same("A", "project", "P", "the project to charge"),
		compat.Text("o", "path", &q.stdout, "the output's file or directory; the default is NAME.oID here"),
		compat.Text("e", "path", &q.stderr, "the error output's; the default is NAME.eID"),
		letters("j", "oe", "oe puts both into the output's file, and eo into the error output's", func(value string) { q.join = value }),
		letters("k", "oe", "put these streams into the home directory, under their default names", func(value string) { q.keep = value }),
		{Names: "t", Value: "indices", Help: "an array, such as 0-99%10, of which 10 run at once", Set: q.SetArray},
		{Names: "v", Value: "variables", Help: "pass these on, such as A,B=1", Set: func(value string) error {
			q.variables = append(q.variables, value)
			return nil
		}},
		compat.Flag("V", &q.allVariables, "pass all variables on"),
		compat.Text("d", "directory", &q.dir, "start there, and not in the home directory"),
		compat.Text("w", "directory", &q.workDir, "what PBS_O_WORKDIR says"),
		compat.Text("S", "shell", &q.shell, "the shell; the default is that of SHELL"),
		compat.Text("F", "arguments", &q.arguments, "for the script"),
		{Names: "W", Value: "attributes", Help: "depend=afterok:ID, or after, afterany or afternotok; group_list=GROUP", Set: q.setAttributes},
		{Names: "a", Value: "time", Help: "start no sooner than [[[[CC]YY]MM]DD]hhmm[.SS]", Set: func(value string) error {
			now, err := zone.Now()
			if err != nil {
				return err
			}
			at, err := parseMoment(value, now)
			q.PassTime("b", at)
			return err
		}},
		q.Same("h", "", "H", "hold the job until bresume"),
		q.Exclusive("n"),
		letters("r", "y", "whether to run the job again if its host fails", func(value string) { q.PassRerun(value != "n") }),
		letters("m", "abe", "send mail if it is aborted, when it begins, and when it ends", func(value string) {
			q.PassMail(strings.Contains(value, "b"), strings.Contains(value, "e"), strings.Contains(value, "a"))
		}),
		q.Same("M", "addresses", "u", "where mail goes"),
		compat.Flag("I", &q.interactive, "run a shell on a terminal; a script gives only its options"),
		compat.Flag("x", &q.runsCommand, "with -I, run the script or command"),
		compat.Flag("z", &q.quiet, "do not print the job's ID"),
	}
}

func (q *qsub) setAttributes(value string) error {
	depends := false
	for _, item := range text.SplitList(value) {
		switch name, setting, assigned := strings.Cut(item, "="); {
		case name == "depend":
			q.dependency, depends = setting, true
			q.Blame("w")
		case !assigned && depends:
			q.dependency += "," + item
		case name == "group_list":
			q.Pass("G", setting)
		default:
			return fmt.Errorf("%s has no equivalent; want depend or group_list", name)
		}
	}
	return nil
}

func (q *qsub) Run(operands []string) error {
	warnings, err := q.readCommand(operands)
	if err = cmp.Or(err, q.passDependency()); err != nil {
		return err
	}
	here, hereErr := os.Getwd()
	server, err := serverOf(q.Session)
	if err = cmp.Or(hereErr, err, q.setEnvironment(here)); err != nil {
		return err
	}
	if q.dir != "" {
		q.Imply("cwd", q.dir)
	}
	if q.interactive {
		q.Imply("Is", "")
	} else {
		q.passFiles(here, server)
	}
	submitted, err := q.Send()
	if compat.NoSuchQueue(err) {
		return compat.Failure{Code: unknownQueue, Cause: fmt.Errorf("submit error (Unknown queue): %w", err)}
	} else if err != nil {
		return fmt.Errorf("submit error: %w", err)
	}
	q.Warn(append(warnings, submitted.Warnings...)...)
	id := wholeID(submitted.Job, q.Dialect.Array, server)
	if q.interactive {
		return q.attend(submitted.Job, id)
	} else if !q.quiet {
		q.Printf("%s\n", id)
	}
	if err := q.Out().Flush(); err != nil {
		return fmt.Errorf("job %s is submitted: %w", id, err)
	}
	return nil
}

func wholeID(id job.ID, array bool, server string) string {
	if array {
		return fmt.Sprintf("%d[].%s", id, server)
	}
	return fmt.Sprintf("%d.%s", id, server)
}

// readCommand takes the job from a file or stdin. One without -V gets its environment from a login, as in Torque.
func (q *qsub) readCommand(operands []string) (warnings []string, err error) {
	file, script := append(operands, "")[0], ""
	if len(operands) > 1 && !q.runsCommand {
		return nil, compat.Failure{Code: badUsage, Cause: fmt.Errorf("%q follows the script; give its arguments with -F", operands[1])}
	} else if file == "-" {
		file = ""
	}
	if !q.interactive || file != "" && !q.runsCommand {
		if script, err = compat.ReadScript(file); err != nil {
			return nil, err
		}
		*q = *newQsub(q.Session).(*qsub)
		if warnings, err = q.Obey(script, marking); err != nil {
			return nil, err
		}
	}
	shell, _, _ := strings.Cut(cmp.Or(q.shell, os.Getenv("SHELL"), "/bin/sh"), "@")
	if q.JobName = cmp.Or(q.JobName, filepath.Base(cmp.Or(file, "STDIN"))); !q.allVariables {
		q.Imply("L", shell)
	}
	switch {
	case q.interactive && q.runsCommand:
		q.Submission.Command = strings.Join(operands, " ")
	case q.interactive:
		q.Submission.Command = "exec " + text.Quote(shell) + " -i"
	default:
		words, err := text.Words(q.arguments)
		if err != nil {
			return nil, fmt.Errorf("-F %q: %w", q.arguments, err)
		} else if !strings.HasPrefix(script, "#!") {
			script = "#!" + shell + "\n" + script
		}
		if q.Script, q.Arguments = []byte(script), lsf.ShellWords(words); file != "" {
			q.Submission.Command = lsf.ShellWords(append([]string{file}, words...))
		}
	}
	return warnings, nil
}

// setEnvironment passes on only what -v and -V name, and some of the submitter's variables under other names.
func (q *qsub) setEnvironment(here string) (err error) {
	choice := []string{"none"}
	if q.allVariables {
		choice = []string{"all"}
	} else if q.interactive {
		choice = append(choice, "TERM")
	}
	if q.Env, err = lsf.ChooseVariables(compat.Environment(), strings.Join(append(choice, q.variables...), ",")); err != nil {
		return fmt.Errorf("-v %q: %w", strings.Join(q.variables, ","), err)
	}
	for _, name := range []string{"HOME", "LANG", "LOGNAME", "MAIL", "PATH", "SHELL", "TZ"} {
		if value, set := os.LookupEnv(name); set {
			q.Env = append(q.Env, "PBS_O_"+name+"="+value)
		}
	}
	if q.dir != "" {
		q.Env = append(q.Env, "PBS_O_INITDIR="+under(here, q.dir))
	}
	q.Env = append(q.Env, "PBS_O_WORKDIR="+under(here, cmp.Or(q.workDir, q.dir)))
	return nil
}

func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// passFiles names the output files in the patterns of job.Naming. They are absolute, since the job starts elsewhere.
func (q *qsub) passFiles(here, server string) {
	literal := strings.NewReplacer("%", "%%").Replace
	element, index := "%A", ""
	if q.Dialect.Array {
		element, index = "%A[%a]", "-%a"
	}
	name := func(path, stream string) string {
		if host, rest, remote := strings.Cut(path, ":"); remote && !strings.Contains(host, "/") {
			path = rest
		}
		if strings.Contains(q.keep, stream) {
			path = os.Getenv("HOME") + "/"
		}
		usual := literal(strings.ReplaceAll(q.JobName, "/", "_")) + "." + stream + "%A" + index
		whole := under(under(here, q.dir), os.Expand(path, func(variable string) string {
			if variable == "HOME" || variable == "USER" {
				return os.Getenv(variable)
			}
			return "${" + variable + "}"
		}))
		switch info, err := os.Stat(whole); {
		case whole == os.DevNull:
			return whole
		case path == "" || strings.HasSuffix(path, "/") || err == nil && info.IsDir():
			return filepath.Join(literal(whole), usual)
		}
		return strings.NewReplacer("${PBS_JOBID}", element+"."+literal(server), "${PBS_JOBNAME}", "%x"+index, "${PBS_ARRAYID}", "%a").Replace(literal(whole)) + index
	}
	switch stdout, stderr := name(q.stdout, "o"), name(q.stderr, "e"); q.join {
	case "oe":
		q.Imply("oo", stdout)
	case "eo":
		q.Imply("oo", stderr)
	default:
		q.Imply("oo", stdout)
		q.Imply("eo", stderr)
	}
}

// passDependency makes -W depend into bsub's -w. As in Torque, a job whose dependency can never hold is deleted.
func (q *qsub) passDependency() error {
	var all []string
	for _, item := range text.SplitList(q.dependency) {
		ids := slices.DeleteFunc(strings.Split(item, ":"), func(id string) bool { return id == "" })
		form := map[string]string{
			"after": compat.AfterStart, "afterstart": compat.AfterStart, "afterany": compat.AfterEnd, "afterok": compat.AfterSuccess, "afternotok": compat.AfterFailure,
		}[strings.TrimSuffix(append(ids, "")[0], "array")]
		if form == "" || len(ids) < 2 {
			return compat.Failure{Code: badUsage, Cause: fmt.Errorf("-W depend=%s: want after, afterany, afterok or afternotok, with :job_ID", item)}
		}
		refs, refErr := parseRefs(ids[1:])
		conditions, err := q.Conditions(form, refs)
		if all, err = append(all, conditions...), errors.Join(refErr, err); err != nil {
			return err
		}
	}
	if len(all) > 0 {
		q.Imply("w", strings.Join(all, " && "))
		q.Imply("ti", "")
	}
	return nil
}

func (q *qsub) attend(number job.ID, id string) error {
	say := func(format string) {
		q.Printf(format, id)
		_ = q.Out().Flush() // the last Flush reports a failure
	}
	exit, err := q.Attend(number, true, func() { say("qsub: waiting for job %s to start\n") }, func(*job.Job) { say("qsub: job %s ready\n\n") })
	if err != nil {
		return err
	} else if exit.Failure != "" {
		return fmt.Errorf("job %s: %s", id, exit.Failure)
	}
	say("\nqsub: job %s completed\n")
	return nil
}
