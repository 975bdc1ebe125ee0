package lsf

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

// verb is what sets bkill and bresume apart.
type verb struct {
	action job.Action
	doing  string
}

var (
	killing  = verb{job.ActionKill, "terminated"}
	resuming = verb{job.ActionResume, "resumed"}
)

// controller is a command that acts on jobs.
type controller struct {
	verb
	filter api.Filter
}

func filterOptions(f *api.Filter) []option.Option {
	return []option.Option{
		option.Text("J", "name", &f.Name, "only jobs of this name; * matches any text"),
		option.Text("u", "user", &f.User, "this user's jobs, or all"),
		option.Text("q", "queue", &f.Queue, "only jobs in this queue"),
		option.Text("m", "host", &f.Host, "only jobs on this host"),
	}
}

func parseIDs(words []string) (ids []job.ID, err error) {
	for _, word := range words {
		id, err := strconv.ParseUint(word, 10, 64)
		if err != nil {
			return nil, &api.Error{Message: word + ": Illegal job ID.", Advice: "A job ID is a whole number; -J takes a job's name."}
		}
		ids = append(ids, job.ID(id))
	}
	return ids, nil
}

func (k *controller) options() []option.Option { return filterOptions(&k.filter) }

func (*controller) moreHelp() string {
	return "The ID 0 is every job that passes the filters. With filters alone, it is the newest."
}

func (k *controller) run(c *console, operands []string) error {
	ids, err := parseIDs(operands)
	if err != nil {
		return err
	}
	request := api.JobControl{Action: k.action, Filter: k.filter, All: slices.Contains(ids, 0)}
	switch f := k.filter; {
	case request.All && len(ids) > 1:
		return errors.New("0 stands for every job; give it alone, or leave it out")
	case len(ids) == 0 && f.Name+f.User+f.Queue+f.Host == "":
		return fmt.Errorf("no job is named; give a job ID, 0 for all of yours, or a filter that %s -h lists", c.command.name)
	case !request.All:
		request.Filter.IDs = ids
	}
	outcomes, err := call(c, api.Control, request)
	for _, o := range outcomes {
		if o.Refusal == "" {
			c.printf("Job <%d> is being %s\n", o.Job, k.doing)
		} else {
			c.notef("Job <%d>: %s", o.Job, o.Refusal)
			err = exitCode(failure)
		}
	}
	return err
}
