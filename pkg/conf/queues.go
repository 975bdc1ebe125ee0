package conf

import (
	"errors"
	"slices"
	"strings"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/text"
)

// Queue is one section of lsb.queues.
type Queue struct {
	Name           string             `cbor:"1,keyasint,omitempty"`
	Profile        Profile            `cbor:"2,keyasint,omitempty"`
	Priority       int                `cbor:"3,keyasint,omitempty"`
	Users          []string           `cbor:"4,keyasint,omitempty"` // as written; empty means all
	Admins         []string           `cbor:"5,keyasint,omitempty"`
	Hosts          []job.HostChoice   `cbor:"6,keyasint,omitempty"` // empty means all
	HostsText      string             `cbor:"7,keyasint,omitempty"`
	Exclusive      bool               `cbor:"8,keyasint,omitempty"` // it takes bsub -x
	Interactive    Interactive        `cbor:"9,keyasint,omitempty"`
	DispatchWindow Window             `cbor:"10,keyasint,omitempty"`
	RunWindow      Window             `cbor:"11,keyasint,omitempty"`
	Reservable     []ReservationLimit `cbor:"12,keyasint,omitempty"`
	Shares         []Share            `cbor:"13,keyasint,omitempty"` // empty without FAIRSHARE
	Preemption     Preemption         `cbor:"14,keyasint,omitempty"`
	MemoryPerSlot  int64              `cbor:"15,keyasint,omitempty"` // MiB, for a job that reserves none

	HostsPerJob int `cbor:"16,keyasint,omitempty" format:"4,HOSTLIMIT_PER_JOB"` // 0 is no limit
}

// Interactive is a queue's policy on interactive jobs. It is empty if the queue takes both kinds.
type Interactive string

// The policies.
const (
	NoInteractive   Interactive = "NO_INTERACTIVE"
	OnlyInteractive Interactive = "ONLY_INTERACTIVE"
)

// ReservationLimit is one range of RESRSV_LIMIT, in the units of resreq.Usage. GPUs count in thousandths.
type ReservationLimit struct {
	Resource string `cbor:"1,keyasint,omitempty"`
	Least    int64  `cbor:"2,keyasint,omitempty"`
	Most     int64  `cbor:"3,keyasint,omitempty"`
}

// UsesHost reports whether the queue's jobs may run on the host.
func (q *Queue) UsesHost(name string) bool {
	_, ok := job.FindHost(q.Hosts, name)
	return ok
}

func (l *loader) loadQueues(file string) {
	for _, s := range l.sections(file, true) {
		if s.name != "queue" {
			s.skip(false)
			continue
		}
		q, settings := Queue{Priority: 1, Profile: l.queueDefaults}, s.settings()
		s.apply(settings, func(key, value string) error {
			return l.setQueue(&q, text.Unquote(cell(settings, "QUEUE_NAME")), key, value)
		})
		if written := find(settings, func(s *setting) bool { return s.key == "PREEMPTION" }); written != nil {
			l.later = append(l.later, func() { s.apply([]setting{*written}, func(_, _ string) error { return l.checkPreemption(&q) }) })
		}
		switch {
		case q.Name == "":
			s.errorf(s.begin.number, "this queue has no usable name; give it a QUEUE_NAME")
		case l.Queue(q.Name) != nil:
			s.errorf(s.begin.number, "the queue %q is defined twice; rename or remove one", q.Name)
		default:
			l.Queues = append(l.Queues, q)
		}
	}
	if len(l.Queues) == 0 {
		l.source(file).errorf(place{}, "no queue is defined; add a Queue section with a QUEUE_NAME")
	}
	slices.SortStableFunc(l.Queues, func(a, b Queue) int { return b.Priority - a.Priority })
}

func (l *loader) setQueue(q *Queue, name, key, value string) (err error) {
	switch key {
	case "QUEUE_NAME":
		if value == "all" {
			return errors.New("badmin takes that word for every queue; choose another name")
		}
		return setName(&q.Name, text.Unquote(value))
	case "PRIORITY":
		return setInt(&q.Priority, value, 0, maxInt)
	case "USERS":
		if q.Users = list(value); len(q.Users) == 0 {
			return errors.New("want users, groups, all, or ~name to exclude")
		}
	case "ADMINISTRATORS":
		q.Admins = list(value)
	case "HOSTS":
		return l.setQueueHosts(q, value)
	case "EXCLUSIVE":
		if q.Exclusive = strings.HasPrefix(strings.ToLower(value), "cu"); q.Exclusive {
			return warning("compute units are not implemented, so this is read as Y")
		}
		return setBool(&q.Exclusive, value)
	case "INTERACTIVE":
		return q.setInteractive(value)
	case "DISPATCH_WINDOW":
		q.DispatchWindow, err = parseWindow(value)
	case "RUN_WINDOW":
		q.RunWindow, err = parseWindow(value)
	case "DEFAULT_MEM_PER_CPU":
		q.MemoryPerSlot, err = l.Site().ParseAmount("mem", text.Unquote(value))
	case "RESRSV_LIMIT":
		return l.setReservable(q, value)
	case "QJOB_LIMIT", "UJOB_LIMIT", "HJOB_LIMIT", "PJOB_LIMIT":
		limit, err := l.slotLimit(Limit{Name: name, Queues: Consumers{Words: []string{name}}}, LimitKey(key), value)
		l.Limits = append(l.Limits, limit)
		return err
	case "HOSTLIMIT_PER_JOB":
		if isOff(value) {
			q.HostsPerJob = 0
			return nil
		}
		return setInt(&q.HostsPerJob, value, 1, maxInt)
	case "FAIRSHARE":
		q.Shares, err = parseFairShare(value)
	case "PREEMPTION":
		q.Preemption, err = parsePreemption(value)
	case "BACKFILL":
		return alwaysSo(value, true)
	case "SLOT_RESERVE", "RESOURCE_RESERVE":
		return warning(key + " has no effect: every queue's jobs reserve what they wait for, until they start; remove it")
	default:
		if l.isThreshold(key) {
			return guardAmount(value)
		}
		return l.setProfile(&q.Profile, key, value)
	}
	return err
}

func (q *Queue) setInteractive(value string) error {
	var allowed bool
	switch q.Interactive = ""; {
	case strings.EqualFold(value, "only"):
		q.Interactive = OnlyInteractive
	case setBool(&allowed, value) != nil:
		return errors.New("want YES, NO or ONLY")
	case !allowed:
		q.Interactive = NoInteractive
	}
	return nil
}

func (l *loader) setQueueHosts(q *Queue, value string) (err error) {
	if q.Hosts, q.HostsText = nil, strings.Join(list(value), " "); isAll(q.HostsText) {
		return nil
	}
	if strings.EqualFold(q.HostsText, "none") {
		return errors.New("a queue that forwards its jobs to other clusters is not implemented; remove the queue, or give it hosts")
	}
	if q.Hosts, err = l.ChooseHosts(value); err == nil && len(q.Hosts) == 0 {
		return errors.New("that leaves no host; name at least one")
	}
	return withHostAdvice(err)
}

// setReservable reads ranges such as [mem=1000,64000] [ngpus_physical=8].
func (l *loader) setReservable(q *Queue, value string) error {
	for item := range strings.FieldsFuncSeq(strings.ReplaceAll(value, " ", ""), func(r rune) bool { return r == '[' || r == ']' }) {
		name, amounts, _ := strings.Cut(item, "=")
		r, err := l.Site().Find(name)
		if err != nil {
			return err
		}
		bounds := append([]string{"0"}, strings.Split(amounts, ",")...)
		var parsed []int64
		for _, bound := range bounds[len(bounds)-2:] {
			n, err := l.Site().ParseAmount(r.Name, bound)
			if parsed = append(parsed, n); err != nil || len(bounds) > 3 || r.Kind != resreq.Numeric {
				return errors.New("want ranges such as [mem=1000,64000] [ngpus_physical=8]")
			}
		}
		q.Reservable = append(q.Reservable, ReservationLimit{r.Name, parsed[0], parsed[1]})
	}
	return nil
}
