package compat

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/text"
)

// Job gathers a submission, and remembers which of the user's options each of bsub's stands for.
type Job struct {
	*Session
	Shape
	api.Submission
	Dialect job.Dialect
	JobName string

	array        string            // as it follows the name in -J
	given        map[string]string // bsub's options, but -R
	requirements map[string]string // its -R, by what each is about
	places       map[string]string // by the name of bsub's option
}

// NewJob returns a job with no option.
func NewJob(s *Session, system job.System) Job {
	return Job{Session: s, Dialect: job.Dialect{System: system}, given: map[string]string{}, requirements: map[string]string{}, places: map[string]string{}}
}

// Blame makes the option that is being set answer for some of bsub's.
func (j *Job) Blame(names ...string) {
	for _, name := range names {
		j.places[name] = j.Place()
	}
}

// Pass sets one of bsub's options.
func (j *Job) Pass(name, value string) {
	j.given[name] = value
	j.Blame(name)
}

// Imply sets one of bsub's options that no single option of the user's stands for.
func (j *Job) Imply(name, value string) { j.given[name] = value }

// Drop takes back some of bsub's options.
func (j *Job) Drop(names ...string) {
	for _, name := range names {
		delete(j.given, name)
	}
}

// Require sets the -R that is about one thing, or with none takes it back.
func (j *Job) Require(about, requirement string) {
	if j.requirements[about] = requirement; requirement == "" {
		delete(j.requirements, about)
	}
	j.places["R "+requirement] = j.Place()
}

// Same is an option that is one of bsub's under another name.
func (j *Job) Same(names, value, bsubs, help string) Option {
	return Option{Names: names, Value: value, Help: help, Set: func(value string) error {
		if j.Pass(bsubs, value); value == "" && bsubs != "H" {
			j.Drop(bsubs)
		}
		return nil
	}}
}

// Exclusive is the option that asks for whole nodes.
func (j *Job) Exclusive(names string) Option {
	return Option{Names: names, Help: "have the nodes to itself", Set: func(string) error {
		j.WholeNodes = true
		j.Blame("x", "nnodes")
		return nil
	}}
}

// PassLimit sets an option that takes minutes. 0 is no limit.
func (j *Job) PassLimit(name string, limit time.Duration) {
	if j.Pass(name, strconv.FormatFloat(limit.Minutes(), 'f', -1, 64)); limit == 0 {
		j.Drop(name)
	}
}

// PassTime sets an option that takes a moment.
func (j *Job) PassTime(name string, at time.Time) { j.Pass(name, fmt.Sprint("@", at.Unix())) }

// PassRerun says whether the job runs again if its host fails.
func (j *Job) PassRerun(again bool) {
	j.Drop("r", "rn")
	j.Pass(map[bool]string{true: "r", false: "rn"}[again], "")
}

// PassMail says when mail is sent.
func (j *Job) PassMail(atStart, atEnd, ifFailed bool) {
	j.Drop("B", "N", "Ne")
	for name, wanted := range map[string]bool{"B": atStart, "N": atEnd, "Ne": ifFailed && !atEnd} {
		if wanted {
			j.Pass(name, "")
		}
	}
}

// SetArray reads indices from 0, and perhaps % and how many may run at once.
func (j *Job) SetArray(value string) error {
	list, throttle, throttled := strings.Cut(value, "%")
	indices, err := parseIndices(strings.Trim(list, "[]"))
	if err != nil {
		return err
	}
	if j.Dialect.Array, j.Dialect.Shift = true, 1; indices[0].From > 1 {
		indices, j.Dialect.Shift = indices.Shifted(-1), 0
	}
	if j.array = "[" + indices.String() + "]"; throttled {
		most, err := ParseCount(throttle, 0)
		if j.array += fmt.Sprint("%", most); err != nil {
			return fmt.Errorf("after %%, %w", err)
		}
	}
	j.Blame("J")
	return nil
}

// Indices returns those of the array, as the user wrote them.
func (j *Job) Indices() string {
	list, _, _ := strings.Cut(strings.TrimPrefix(j.array, "["), "]")
	indices, _ := job.ParseRanges(list) // it fails only if there is no array
	return indices.Shifted(-j.Dialect.Shift).String()
}

// parseIndices returns each index one higher than it was written, so that 0 can be among them.
func parseIndices(list string) (job.Ranges, error) {
	list = regexp.MustCompile(`\s*([-,:])\s*`).ReplaceAllString(strings.ReplaceAll(strings.TrimSpace(list), "–", "-"), "$1")
	raised := regexp.MustCompile(`:?\d+`).ReplaceAllStringFunc(list, func(number string) string {
		if n, err := strconv.ParseUint(number, 10, 31); err == nil {
			return fmt.Sprint(n + 1)
		}
		return number
	})
	indices, err := job.ParseRanges(raised)
	if err != nil || strings.Contains(list, " ") { // or else 1 2 would be one number
		return nil, fmt.Errorf("want indices such as 0-15, 1,3,8 or 0-30:5, with none twice and at most %d in all", job.MaxArray)
	}
	return indices, nil
}

// Environment returns this process's, less what describes the job that it may be in.
func Environment() []string { return slices.DeleteFunc(os.Environ(), job.IsDialectVariable) }

// Translate fills in the submission's options.
func (j *Job) Translate() error {
	l, err := j.layOut()
	if err != nil {
		return err
	}
	resources, err := l.options()
	j.Dialect.Tasks, j.Dialect.CPUs = l.Tasks, l.CPUs
	j.Options = append([]job.Option{{Name: job.DialectOption, Value: j.Dialect.String()}, {Name: "J", Value: j.JobName + j.array}}, resources...)
	for _, about := range slices.Sorted(maps.Keys(j.requirements)) {
		j.Options = append(j.Options, job.Option{Name: "R", Value: j.requirements[about]})
	}
	for _, name := range slices.Sorted(maps.Keys(j.given)) {
		j.Options = append(j.Options, job.Option{Name: name, Value: j.given[name]})
	}
	return err
}

// Send submits the job. A refusal names the option as the user wrote it.
func (j *Job) Send() (api.Submitted, error) {
	if err := j.Translate(); err != nil {
		return api.Submitted{}, err
	}
	submitted, err := j.Submit(j.Submission)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		o := refusal.Option
		if place := cmp.Or(j.places[o.Name+" "+o.Value], j.places[o.Name]); place != "" {
			refusal.Message = place + ": " + strings.TrimPrefix(refusal.Message, fmt.Sprintf("-%s %q: ", o.Name, text.Shorten(o.Value)))
			refusal.Advice = regexp.MustCompile(`\B-`+regexp.QuoteMeta(o.Name)+`\b`).ReplaceAllString(refusal.Advice, "that option")
		}
	}
	return submitted, err
}

// NoSuchQueue reports whether an error is the refusal of a queue that does not exist.
func NoSuchQueue(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Option.Name == "q" && strings.HasSuffix(refusal.Message, "No such queue")
}
