package conf

import (
	"errors"
	"slices"
	"strings"
	"time"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/text"
)

// Profile is what a queue and an application can both say about their jobs.
type Profile struct {
	Description string     `cbor:"1,keyasint,omitempty"`
	ResReq      string     `cbor:"2,keyasint,omitempty"`
	GPUReq      string     `cbor:"3,keyasint,omitempty"`
	Defaults    job.Limits `cbor:"4,keyasint,omitempty"`
	Maxima      job.Limits `cbor:"5,keyasint,omitempty"`
	Tasks       TaskLimit  `cbor:"6,keyasint,omitempty"`
	PreExec     string     `cbor:"7,keyasint,omitempty"`
	PostExec    string     `cbor:"8,keyasint,omitempty"`
	Starter     string     `cbor:"9,keyasint,omitempty"`
	Rerunnable  *bool      `cbor:"10,keyasint,omitempty"`
	Requeue     string     `cbor:"11,keyasint,omitempty"`
	MaxRequeues int        `cbor:"12,keyasint,omitempty"`
	MaxPreExec  int        `cbor:"13,keyasint,omitempty"`
	Nice        *int       `cbor:"14,keyasint,omitempty"`

	PreemptDelay *time.Duration `cbor:"15,keyasint,omitempty" format:"4,PREEMPT_DELAY"`
	WarnBefore   time.Duration  `cbor:"16,keyasint,omitempty" format:"4,JOB_ACTION_WARNING_TIME"`
	WarnSignal   int            `cbor:"17,keyasint,omitempty" format:"4,JOB_WARNING_ACTION"`
}

// TaskLimit bounds a job's tasks. A field is 0 if it is not set.
type TaskLimit struct {
	Least   int `cbor:"1,keyasint,omitempty"`
	Default int `cbor:"2,keyasint,omitempty"`
	Most    int `cbor:"3,keyasint,omitempty"`
}

// Level returns the profile's requirements for merging.
func (p *Profile) Level() resreq.Level {
	if p.ResReq == "" {
		return resreq.Level{GPU: p.GPUReq}
	}
	return resreq.Level{GPU: p.GPUReq, ResReqs: []string{p.ResReq}}
}

func (l *loader) setProfile(p *Profile, key, value string) (err error) {
	switch value = text.Unquote(value); key {
	case "DESCRIPTION":
		p.Description = value
	case "RES_REQ", "GPU_REQ":
		if key == "RES_REQ" {
			p.ResReq = value
		} else {
			p.GPUReq = value
		}
		_, err := l.Site().Resolve("", p.Level())
		return errors.Unwrap(err)
	case "TASKLIMIT", "PROCLIMIT":
		return p.Tasks.set(strings.Fields(value))
	case "PRE_EXEC":
		p.PreExec = value
	case "POST_EXEC":
		p.PostExec = value
	case "JOB_STARTER":
		p.Starter = value
	case "RERUNNABLE":
		p.Rerunnable = new(bool)
		return setBool(p.Rerunnable, value)
	case "REQUEUE_EXIT_VALUES":
		p.Requeue = value
		_, err := job.ParseExitCodes(value)
		return err
	case "MAX_JOB_REQUEUE":
		return setInt(&p.MaxRequeues, value, 1, maxInt)
	case "MAX_PREEXEC_RETRY", "LOCAL_MAX_PREEXEC_RETRY":
		return setInt(&p.MaxPreExec, value, 1, maxInt)
	case "NICE":
		p.Nice = new(int)
		return setInt(p.Nice, value, -20, 40)
	case "PREEMPT_DELAY":
		p.PreemptDelay = new(time.Duration)
		return setDuration(p.PreemptDelay, value, time.Second, 0, maxInt)
	case "JOB_ACTION_WARNING_TIME":
		p.WarnBefore, err = job.ParseMinutes(value)
	case "JOB_WARNING_ACTION":
		p.WarnSignal, err = job.ParseSignal(value)
	case "ABS_RUNLIMIT", "JOB_INCLUDE_POSTPROC":
		return alwaysSo(value, true)
	default:
		return guard(l.setLimit(p, key, strings.Fields(value)), profileGuards, key, value)
	}
	return err
}

func (t *TaskLimit) set(fields []string) error {
	numbers := make([]int, len(fields))
	for i, field := range fields {
		if setInt(&numbers[i], field, 1, resreq.MaxTasks) != nil || i > 0 && numbers[i] < numbers[i-1] {
			numbers = nil
			break
		}
	}
	switch len(numbers) {
	case 1:
		*t = TaskLimit{Most: numbers[0]}
	case 2, 3:
		*t = TaskLimit{numbers[0], numbers[len(numbers)-2], numbers[len(numbers)-1]}
	default:
		return errors.New("want [minimum [default]] maximum, in rising order")
	}
	return nil
}

// setLimit reads [default] maximum.
func (l *loader) setLimit(p *Profile, key string, fields []string) error {
	for _, kind := range job.LimitOptions() {
		if string(kind.Limit) != key {
			continue
		}
		// A unit may stand apart from its number.
		for i := len(fields) - 1; i > 0; i-- {
			if _, err := resreq.ParseUnit(fields[i]); err == nil {
				fields = append(append(fields[:i-1:i-1], fields[i-1]+fields[i]), fields[i+1:]...)
			}
		}
		if len(fields) == 0 || len(fields) > 2 {
			return errors.New("want [default] maximum")
		}
		usual, err := kind.Limit.Parse(fields[0], l.Policy.Unit)
		most, mostErr := kind.Limit.Parse(fields[len(fields)-1], l.Policy.Unit)
		if err == nil && mostErr == nil && usual > most {
			return errors.New("the default is above the maximum; write the default first")
		}
		if p.Defaults == nil {
			p.Defaults, p.Maxima = job.Limits{}, job.Limits{}
		}
		if p.Defaults[kind.Limit], p.Maxima[kind.Limit] = usual, most; err != nil {
			return err
		}
		return mostErr
	}
	if strings.HasSuffix(key, "LIMIT") && !slices.Contains(alarms, key) { // which catches one that is misspelt, too
		return guardAmount(strings.Join(fields, " "))
	}
	return ErrUnimplemented
}

// App is one section of lsb.applications.
type App struct {
	Name    string   `cbor:"1,keyasint,omitempty"`
	Profile Profile  `cbor:"2,keyasint,omitempty"`
	Cwd     string   `cbor:"3,keyasint,omitempty"`
	Env     []string `cbor:"4,keyasint,omitempty"`
	Missing string   `cbor:"5,keyasint,omitempty"` // a setting that is not implemented, without which its jobs must not run
}

func (l *loader) loadApps(file string) {
	for _, s := range l.sections(file, false) {
		if s.name != "application" {
			s.skip(false)
			continue
		}
		var app App
		s.apply(s.settings(), func(key, value string) error { return l.setApp(&app, key, value) })
		switch {
		case app.Name == "":
			s.errorf(s.begin.number, "this application has no usable name; give it a NAME")
		case l.App(app.Name) != nil:
			s.errorf(s.begin.number, "the application %q is defined twice; rename or remove one", app.Name)
		default:
			l.Apps = append(l.Apps, app)
		}
	}
}

func (l *loader) setApp(app *App, key, value string) error {
	switch key {
	case "NAME":
		return setName(&app.Name, text.Unquote(value))
	case "JOB_CWD":
		app.Cwd = text.Unquote(value)
		return nil
	case "ENV_VARS":
		for _, item := range text.SplitList(text.Unquote(value)) {
			name, value, _ := strings.Cut(item, "=")
			if name == item || name == "" {
				return errors.New(`want "NAME='value',NAME='value'"`)
			}
			app.Env = append(app.Env, name+"="+text.Unquote(value))
		}
		return nil
	case "CONTAINER":
		app.Missing = key
		return warning("CONTAINER is not implemented, so bsub refuses this application's jobs; start the container with a JOB_STARTER")
	}
	return l.setProfile(&app.Profile, key, value)
}
