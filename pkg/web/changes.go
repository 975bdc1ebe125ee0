package web

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/text"
)

// options is bsub's, by name.
type options map[string]any

// parse leaves all that the values mean to the leader.
func (o options) parse() (list []job.Option, _ error) {
	for _, written := range slices.Sorted(maps.Keys(o)) {
		name := strings.TrimPrefix(written, "-")
		values, several := o[written].([]any)
		if !several {
			values = []any{o[written]}
		}
		if slices.Contains([]string{"I", "Ip", "Is", "K", "a", "env", "pack", "exec"}, name) {
			return nil, &api.Error{Message: "-" + name + " is the work of bsub itself, and the API has no such option; use bsub", Option: job.Option{Name: name}}
		}
		for _, value := range values {
			// The leader takes a flag whatever its value, so 0 or "no" would set it.
			if _, isTruth := value.(bool); isTruth != slices.Contains([]string{"H", "x", "r", "rn", "ti", "B", "N", "Ne"}, name) {
				return nil, api.Errorf("The option %.80q has the wrong type of value; give true or false for a flag, and else a string or a number", name)
			}
			switch value := value.(type) {
			case string, json.Number:
				list = append(list, job.Option{Name: name, Value: fmt.Sprint(value)})
			case bool:
				if value {
					list = append(list, job.Option{Name: name})
				}
			default:
				return nil, api.Errorf("The option %.80q has no string or number as its value; give one, or a list of them", name)
			}
		}
	}
	return list, nil
}

type submission struct {
	Command      string            `json:"command,omitempty" doc:"A line for sh. Give one of command, script and script_base64"`
	Script       string            `json:"script,omitempty" doc:"Its options go in options: one with #BSUB lines is refused"`
	ScriptBase64 []byte            `json:"script_base64,omitempty" doc:"A script that need not be UTF-8"`
	Dir          string            `json:"dir" doc:"The absolute path of the directory to run in"`
	Env          map[string]string `json:"env,omitempty" doc:"Besides HOME, USER, a plain PATH and the job's own variables"`
	Umask        string            `json:"umask,omitempty" doc:"In octal; the default is 022"`
	Options      options           `json:"options,omitempty" doc:"Those of bsub, such as {\"q\": \"normal\", \"n\": 4, \"gpu\": \"num=1:mig=3/3\", \"H\": true}. R may be a list. The times of b and t are @ and the seconds since 1970"`
}

var directive = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*(BSUB|SBATCH|PBS)[ \t]+-`)

func (in submission) parse() (s api.Submission, err error) {
	s = api.Submission{Command: in.Command, Script: []byte(text.Decode([]byte(in.Script))), Dir: in.Dir}
	if len(in.ScriptBase64) > 0 {
		s.Script = in.ScriptBase64
	}
	umask, err := strconv.ParseUint(cmp.Or(in.Umask, "022"), 8, 9)
	switch s.Umask = uint32(umask); {
	case err != nil:
		return s, api.Errorf("umask %.80q: want octal digits, such as 022", in.Umask)
	case in.Command != "" && len(s.Script) > 0, in.Script != "" && len(in.ScriptBase64) > 0:
		return s, api.Errorf("More than one of command, script and script_base64 is given; give one")
	case in.Dir == "":
		return s, api.Errorf("No dir is given; name the directory to run in")
	}
	if at := directive.FindIndex(s.Script); at != nil {
		return s, api.Errorf("Line %d of the script is a directive, which only commands read; move it to options", 1+strings.Count(string(s.Script[:at[0]]), "\n"))
	}
	for _, name := range slices.Sorted(maps.Keys(in.Env)) {
		if s.Env = append(s.Env, name+"="+in.Env[name]); name == "" || strings.Contains(name, "=") || strings.Contains(name+in.Env[name], "\x00") {
			return s, api.Errorf("The variable %.80q has no name, = in its name, or a NUL; mend that", name)
		}
	}
	s.Options, err = in.Options.parse()
	return s, err
}

type submitted struct {
	ID       job.ID   `json:"id"`
	Queue    string   `json:"queue"`
	Warnings []string `json:"warnings,omitempty"`
}

func submit(r *request, in submission) (submitted, error) {
	s, err := in.parse()
	if err != nil {
		return submitted{}, err
	}
	taken, err := call(r, api.Submit, s)
	if err == nil {
		r.w.Header().Set("Location", fmt.Sprintf("%s/jobs/%d", root, taken.Job))
	}
	return submitted{taken.Job, taken.Queue, allValid(taken.Warnings)}, err
}

type outcome struct {
	Job      string   `json:"job"`
	Refusal  string   `json:"refusal,omitempty" doc:"Absent if it worked"`
	Warnings []string `json:"warnings,omitempty"`
}

type outcomeList struct {
	Outcomes []outcome `json:"outcomes" doc:"One for a job or a whole array, or for each element that was named. At least one has worked"`
}

// outcomesOf fails unless the change has reached some job.
func outcomesOf(outcomes []job.Outcome, err error) (out outcomeList, _ error) {
	out.Outcomes = []outcome{}
	for _, o := range outcomes {
		out.Outcomes = append(out.Outcomes, outcome{o.Job.String(), valid(o.Refusal), allValid(o.Warnings)})
	}
	if len(outcomes) > 0 && !slices.ContainsFunc(outcomes, func(o job.Outcome) bool { return o.Refusal == "" }) {
		first := outcomes[0]
		return out, failure{statusOf(first.Refusal, http.StatusConflict), api.Errorf("%v: %s", first.Job, first.Refusal)}
	}
	return out, err
}

type modification struct {
	Options options  `json:"options,omitempty" doc:"Those to set, as in a submission"`
	Drop    []string `json:"drop,omitempty" doc:"The names of those to remove"`
	Command string   `json:"command,omitempty"`
}

func modify(r *request, in modification) (outcomeList, error) {
	named, targetErr := r.named()
	set, err := in.Options.parse()
	if err = cmp.Or(targetErr, err); err != nil {
		return outcomeList{}, err
	} else if len(set)+len(in.Drop)+len(in.Command) == 0 {
		return outcomeList{}, api.Errorf("Nothing is to be changed; give options, drop or command")
	}
	return outcomesOf(call(r, api.Modify, api.JobChange{Selection: api.Selection{Filter: named}, Options: set, Drop: in.Drop, Command: in.Command}))
}

type action struct {
	Signal   string `json:"signal,omitempty" doc:"With signal: its name or number"`
	Force    bool   `json:"force,omitempty" doc:"With kill: at once, and without waiting for the job's hosts"`
	Reason   string `json:"reason,omitempty" doc:"With kill"`
	Hold     bool   `json:"hold,omitempty" doc:"With requeue: until it is resumed"`
	Ended    bool   `json:"ended,omitempty" doc:"With requeue: even if it has ended"`
	Position int    `json:"position,omitempty" doc:"With top and bottom, from 1"`
}

func (in action) parse(verb job.Verb) (c api.JobControl, err error) {
	c.Action = job.Action{Verb: verb, Force: in.Force, Text: in.Reason, Hold: in.Hold}
	var read action
	switch verb {
	case job.Terminate:
		read.Force, read.Reason = in.Force, in.Reason
	case job.Send:
		read.Signal = in.Signal
		if c.Action, err = job.Signalling(in.Signal); err != nil {
			return c, api.Errorf("signal %.80q: %v", in.Signal, err)
		}
	case job.Requeue:
		if read.Hold, read.Ended = in.Hold, in.Ended; !in.Ended {
			c.Selection.Only = []job.Status{job.Running, job.UserSuspended, job.SystemSuspended}
		}
	case job.Top, job.Bottom:
		read.Position, c.Action.Position = max(in.Position, 0), max(in.Position, 1)
	}
	if read != in {
		return c, api.Errorf("%s has no use for some of what is given with it; %s/openapi.json says what goes with each action", verb, root)
	}
	return c, nil
}

func control(r *request, in action) (outcomeList, error) {
	var verb job.Verb
	if err := readValue(r.PathValue("action"), reflect.ValueOf(&verb).Elem()); err != nil {
		return outcomeList{}, failure{http.StatusNotFound, api.Errorf("There is no action %.80q; %v", r.PathValue("action"), err)}
	}
	named, targetErr := r.named()
	c, err := in.parse(verb)
	if c.Selection.Filter, err = named, cmp.Or(targetErr, err); err != nil {
		return outcomeList{}, err
	}
	return outcomesOf(call(r, api.Control, c))
}
