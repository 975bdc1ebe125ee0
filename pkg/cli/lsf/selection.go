package lsf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/job"
)

// filterOptions returns those of the options that select jobs that are named.
func filterOptions(f *api.Filter, names string) []option.Option {
	return slices.DeleteFunc([]option.Option{
		option.Text("J", "name", &f.Name, "only jobs of this name; * matches any text"),
		option.Text("u", "user", &f.User, "the jobs of this user or group, or all"),
		option.Text("q", "queue", &f.Queue, "only jobs in this queue"),
		option.Text("m", "host", &f.Host, "only jobs on this host or group"),
		option.Text("P", "project", &f.Project, "only jobs of this project"),
		option.Text("app", "name", &f.App, "only jobs of this application"),
		option.Text("g", "/path", &f.Group, "only jobs in this job group"),
		option.Text("G", "group", &f.UserGroup, "only jobs that are charged to this user group"),
	}, func(o option.Option) bool { return !slices.Contains(strings.Fields(names), o.Name) })
}

const everyFilter = "J u q m P app g G"

func parseTargets(words []string) (targets []job.Target, err error) {
	for _, word := range words {
		target, err := job.ParseTarget(word)
		if err != nil {
			return nil, &api.Error{Message: word + ": Illegal job ID.", Advice: fmt.Sprintf("In it, %v; -J takes a job's name.", err)}
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func isEveryJob(t job.Target) bool { return t.ID == 0 }

// narrow adds the jobs that a query names, where 0 names none.
func narrow(f *api.Filter, operands []string) (err error) {
	f.Targets, err = parseTargets(operands)
	f.Targets = slices.DeleteFunc(f.Targets, isEveryJob)
	return err
}

const selectionHelp = "The ID 0 is every job that passes the filters. With filters alone, it is the newest."

// selectJobs adds the jobs that a change names.
func selectJobs(c *console, s *api.Selection, operands []string) error {
	targets, err := parseTargets(operands)
	f := s.Filter
	switch s.All = slices.ContainsFunc(targets, isEveryJob); {
	case err != nil:
		return err
	case s.All && len(targets) > 1:
		return errors.New("0 stands for every job; give it alone, or leave it out")
	case len(targets) == 0 && len(s.Only) == 0 && f.Name+f.User+f.Queue+f.Host+f.Project+f.App+f.Group == "":
		return fmt.Errorf("no job is named; give a job ID, 0 for all of yours, or a filter that %s -h lists", c.command.name)
	case !s.All:
		s.Filter.Targets = targets
	}
	return nil
}

// showOutcomes writes a line for each job.
func showOutcomes(c *console, outcomes []job.Outcome, done func(job.Key) string, refusedEnd string) (err error) {
	for _, o := range outcomes {
		if o.Refusal == "" {
			c.printf("%s\n", done(o.Job))
			c.warn(o.Warnings...)
		} else {
			c.notef("Job <%v>: %s%s", o.Job, o.Refusal, refusedEnd)
			err = exitCode(failure)
		}
	}
	return err
}

func unfinished() []job.Status {
	return []job.Status{job.Pending, job.Held, job.Running, job.UserSuspended, job.SystemSuspended}
}

func suspended() []job.Status { return []job.Status{job.Held, job.UserSuspended, job.SystemSuspended} }

// statusOption is a flag that adds to the states that are wanted.
func statusOption(name string, to *[]job.Status, help string, statuses ...job.Status) option.Option {
	return option.Option{Name: name, Help: help, Set: func(string) error {
		*to = append(*to, statuses...)
		return nil
	}}
}

func notFound(t job.Target) string { return fmt.Sprintf("Job <%v> is not found", t) }

func sayNotFound(c *console, targets []job.Target) {
	for _, target := range targets {
		c.notef("%s", notFound(target))
	}
}
