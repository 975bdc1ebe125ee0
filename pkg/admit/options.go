package admit

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/text"
)

// ErrUnknownOption is the error for an option that this package does not read.
var ErrUnknownOption = errors.New("the cluster does not know this option; use the commands of its own installation")

func checkText(o job.Option) error {
	limit := MaxText
	switch o.Name {
	case "R", "gpu":
		limit = resreq.MaxLength
	case "w", "m", "E", "Ep":
		limit = MaxLine
	}
	if len(o.Value) > limit {
		return fmt.Errorf("it has %d bytes, and the limit is %d; shorten it", len(o.Value), limit)
	} else if strings.Contains(o.Value, "\x00") {
		return errors.New("it holds a NUL byte; remove that")
	}
	return nil
}

// rivals are the options that set one thing in different ways.
var rivals = map[string]string{"o": "oo", "oo": "o", "e": "eo", "eo": "e", "r": "rn", "rn": "r", "N": "Ne", "Ne": "N"}

// warnIfReplaced says so if a later option undoes this one.
func (d *draft) warnIfReplaced(o job.Option) {
	rival := rivals[o.Name]
	if rival == "" {
		return
	}
	for _, other := range slices.Backward(d.Spec.Options) {
		if other.Name == rival {
			d.warn("-%s has no effect, since -%s comes after it", o.Name, rival)
		}
		if other.Name == rival || other.Name == o.Name {
			return
		}
	}
}

// set reads one option. Of two that are alike the later wins, except that -R adds up.
func (d *draft) set(o job.Option) (err error) {
	if err := checkText(o); err != nil {
		return err
	}
	d.warnIfReplaced(o)
	spec, value := d.Spec, o.Value
	switch o.Name {
	case "q":
		d.queues = strings.Fields(value)
	case "app":
		if spec.App = value; d.config.App(value) == nil {
			return refuse(value+": No such application profile", "bapp lists them.")
		}
	case "J":
		return d.setName(value)
	case "a": // bsub has run the filters
	case job.DialectOption:
		_, err = job.ParseDialect(spec.Written(o.Name))
	case "Jd":
		spec.Description = value
	case "P":
		spec.Project = value
	case "G":
		return d.setUserGroup(value)
	case "g":
		if spec.Group = path.Clean(value); !path.IsAbs(value) {
			return errors.New("want a path such as /project/step")
		}
	case "sp":
		if spec.Priority, err = strconv.Atoi(value); err != nil || spec.Priority < 1 || spec.Priority > d.config.Params.MaxPriority {
			return refuse("Bad user priority", fmt.Sprintf("-sp takes 1 to %d.", d.config.Params.MaxPriority))
		}
	case "H":
		d.Held = true
	case "b":
		spec.Begin, err = parseMoment(value)
	case "t":
		spec.Deadline, err = parseMoment(value)
	case "w":
		return d.setDependency(value)
	case "ti":
		d.orphan = true
	case "We":
		spec.Estimate, err = job.ParseMinutes(value)
	case "r", "rn":
		d.rerun = new(o.Name == "r")
	case "Q":
		spec.Requeue, err = job.ParseExitCodes(value)
	default:
		return d.setResources(o)
	}
	return err
}

func (d *draft) setResources(o job.Option) (err error) {
	spec, value := d.Spec, o.Value
	switch o.Name {
	case "n":
		least, most, ranged := strings.Cut(value, ",")
		if spec.Tasks, err = parseCount(least); err == nil && ranged {
			spec.MaxTasks, err = parseCount(most)
		}
		if !ranged || spec.MaxTasks == spec.Tasks {
			spec.MaxTasks = 0
		} else if err == nil && spec.MaxTasks < spec.Tasks {
			err = errors.New("the range runs backwards; write the fewest tasks first")
		}
	case "nnodes":
		spec.WholeHosts, err = parseCount(value)
	case "x":
		spec.Exclusive = true
	case "m":
		if size := d.patternBytes(value); size > MaxText {
			return fmt.Errorf("its groups and patterns have %d bytes, and the limit is %d; use fewer, or list the hosts", size, MaxText)
		}
		if spec.Hosts, err = d.config.ChooseHosts(value); errors.Is(err, conf.ErrNoHost) {
			return refuse(err.Error(), "bhosts and bmgroup list the hosts and their groups.")
		} else if err == nil && len(spec.Hosts) == 0 {
			err = errors.New("that leaves no host; name at least one")
		}
	case "R":
		size := len(value)
		for _, earlier := range d.level.ResReqs {
			size += len(earlier)
		}
		if d.level.ResReqs = append(d.level.ResReqs, value); size > resreq.MaxLength {
			return fmt.Errorf("all -R together have %d bytes, and the limit is %d; shorten them", size, resreq.MaxLength)
		}
	case "gpu":
		d.level.GPU = value
	default:
		for _, kind := range job.LimitOptions() {
			if kind.Option == o.Name {
				if spec.Limits == nil {
					spec.Limits = job.Limits{}
				}
				spec.Limits[kind.Limit], err = kind.Limit.Parse(value, d.config.Policy.Unit)
				return err
			}
		}
		return d.setSetup(o)
	}
	return err
}

// patternBytes measures the words of -m that are no hosts, each of which may have to be compared with every host.
func (d *draft) patternBytes(list string) (size int) {
	for word := range strings.FieldsSeq(list) {
		if name, _, _ := strings.Cut(strings.Trim(word, `~!,"'`), "+"); d.config.Host(name) == nil {
			size += len(word)
		}
	}
	return size
}

func (d *draft) setSetup(o job.Option) (err error) {
	switch setup, value := &d.setup, o.Value; o.Name {
	case "o", "oo":
		d.Spec.Stdout = job.Output{Path: value, Overwrite: o.Name == "oo"}
	case "e", "eo":
		d.Spec.Stderr = job.Output{Path: value, Overwrite: o.Name == "eo"}
	case "i":
		setup.Stdin = value
	case "cwd":
		setup.Cwd = value
	case "outdir":
		setup.OutDir = value
	case "L":
		if setup.LoginShell = value; !path.IsAbs(value) {
			return errors.New("want the shell's absolute path, such as /bin/bash")
		}
	case "E":
		setup.PreExec = []string{value}
	case "Ep":
		setup.PostExec = []string{value}
	case "I":
		setup.Terminal = cmp.Or(setup.Terminal, job.Pipes) // beside -Ip or -Is it adds nothing
	case "Ip", "Is":
		setup.Terminal = job.Pty
	case "u":
		if setup.Mail.To = value; strings.HasPrefix(value, "-") || strings.ContainsAny(value, "\r\n") {
			return errors.New("want mail addresses with commas between them")
		}
	case "B":
		setup.Mail.AtStart = true
	case "N", "Ne":
		setup.Mail.AtEnd, setup.Mail.IfFailed = o.Name == "N", o.Name == "Ne"
	case "wa":
		setup.WarnSignal, err = job.ParseSignal(strings.Trim(value, `'"`))
	case "wt":
		setup.WarnBefore, err = job.ParseMinutes(strings.Trim(value, `'"`))
	default:
		return ErrUnknownOption
	}
	return err
}

func parseCount(s string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(s))
	if err != nil || n < 1 || n > resreq.MaxTasks {
		return 0, fmt.Errorf("want a whole number from 1 to %d", resreq.MaxTasks)
	}
	return n, nil
}

// parseMoment reads the form in which bsub passes a time on, having applied the user's time zone.
func parseMoment(value string) (job.Time, error) {
	seconds, err := strconv.ParseUint(strings.TrimPrefix(value, "@"), 10, 40)
	if err != nil || !strings.HasPrefix(value, "@") {
		return 0, errors.New("want @ and the seconds since 1970")
	}
	return job.Time(seconds * 1000), nil
}

var (
	dashes         = strings.NewReplacer("–", "-", "—", "-", "−", "-", "‐", "-", "‑", "-")
	looksLikeRange = regexp.MustCompile(`^[ \d,:]*\d *(-|\.\.) *[\d$]`)
)

// setName makes an array of a name that ends in a list of indices. Any other brackets are part of the name.
func (d *draft) setName(name string) error {
	d.Spec.Name, d.Spec.Array = name, nil
	open := strings.LastIndexByte(name, '[')
	if open < 0 {
		return nil
	}
	dialect := d.Spec.Dialect()
	if dialect.System != "" && !dialect.Array {
		return nil
	}
	list, tail, closed := strings.Cut(strings.TrimSpace(dashes.Replace(name[open+1:])), "]")
	throttle, throttled := strings.CutPrefix(tail, "%")
	if !closed || !strings.ContainsAny(list, "0123456789") || strings.Trim(list, "0123456789-,: ") != "" || tail != "" && !throttled {
		if looksLikeRange.MatchString(list) {
			d.warn("The name %s makes one job and no array; write such as name[1-10]%%5", name)
		}
		return nil
	}
	indices, err := job.ParseRanges(list)
	if err != nil {
		return refuse("Job array index error", fmt.Sprintf("In -J %s, %v.", text.Shorten(name), err))
	}
	if most := d.config.Params.MaxArraySize; indices.Max()-dialect.Shift > most && d.Before == nil {
		array := "-J " + name
		if dialect.Array {
			array = "The array"
		}
		return refuse("Job array index too large", fmt.Sprintf("%s goes up to %d, and MAX_JOB_ARRAY_SIZE in lsb.params is %d.", array, indices.Max()-dialect.Shift, most))
	}
	d.Spec.Name, d.Spec.Array = name[:open], &job.Array{Indices: indices}
	if throttled {
		if d.Spec.Array.Throttle, err = strconv.Atoi(throttle); err != nil || d.Spec.Array.Throttle < 0 {
			return refuse("Bad job name", fmt.Sprintf("In -J %s, %% takes the number of elements that may run at once.", name))
		}
		if d.Spec.Array.Throttle == 0 {
			d.warn("%%0 sets no limit, so all elements may run at once; bstop holds them")
		}
	}
	return nil
}

func (d *draft) setUserGroup(name string) error {
	switch d.Spec.UserGroup = name; {
	case d.Excuse:
	case d.config.UserGroup(name) == nil && !slices.Contains(d.Owner.Groups, name):
		return refuse("Bad user group name", fmt.Sprintf("%s is neither in lsb.users nor one of your UNIX groups; bugroup lists the former.", name))
	case !d.config.Among(d.Owner, []string{name}):
		return refuse("User not in the specified user group", "bugroup shows who is in "+name+".")
	}
	return nil
}
