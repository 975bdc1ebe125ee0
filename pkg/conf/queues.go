package conf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Queue is one section of lsb.queues.
type Queue struct {
	Name        string   `cbor:"1,keyasint,omitempty"`
	Description string   `cbor:"2,keyasint,omitempty"`
	Priority    int      `cbor:"3,keyasint,omitempty"`
	Users       []string `cbor:"4,keyasint,omitempty"` // empty means all
	Hosts       []string `cbor:"5,keyasint,omitempty"` // sorted; empty means all
}

// AdmitsUser reports whether the user may submit to the queue.
func (q *Queue) AdmitsUser(name string) bool {
	return len(q.Users) == 0 || slices.Contains(q.Users, name)
}

// UsesHost reports whether the queue's jobs may run on the host.
func (q *Queue) UsesHost(name string) bool {
	_, listed := slices.BinarySearch(q.Hosts, name)
	return listed || len(q.Hosts) == 0
}

func (l *loader) loadQueues(file string) {
	for _, s := range l.sections(file, true) {
		if s.name != "queue" {
			s.skip(false)
			continue
		}
		q := Queue{Priority: 1}
		s.apply(s.settings(), func(key, value string) error { return l.setQueue(&q, key, value) })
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
		l.source(file).errorf(0, "no queue is defined; add a Queue section with a QUEUE_NAME")
	}
	slices.SortStableFunc(l.Queues, func(a, b Queue) int { return b.Priority - a.Priority })
}

func (l *loader) setQueue(q *Queue, key, value string) error {
	switch key {
	case "QUEUE_NAME":
		if value == "all" {
			return errors.New("badmin takes that word for every queue; choose another name")
		}
		return setName(&q.Name, strings.Trim(value, `"'`))
	case "DESCRIPTION":
		q.Description = value
		return nil
	case "PRIORITY":
		return setInt(&q.Priority, value, 0, 1<<31-1)
	case "USERS":
		return q.setUsers(value)
	case "HOSTS":
		return l.setQueueHosts(q, value)
	case "INTERACTIVE":
		if strings.EqualFold(value, "only") {
			return errGuard
		}
	case "RUN_WINDOW", "DISPATCH_WINDOW", "PRE_EXEC", "JOB_STARTER", "RES_REQ", "GPU_REQ",
		"R15S", "R1M", "R15M", "UT", "PG", "IO", "LS", "IT", "TMP", "SWP", "MEM":
		return errGuard
	}
	if strings.HasSuffix(key, "LIMIT") {
		return errGuard
	}
	return ErrUnimplemented
}

func (q *Queue) setUsers(value string) error {
	users := list(value)
	switch {
	case len(users) == 0:
		return errors.New("want user names, or all")
	case strings.Contains(value, "~"):
		return errors.New("excluding users with ~ is not implemented; list the users who may submit")
	case slices.ContainsFunc(users, isAll):
		users = nil
	}
	q.Users = users
	return nil
}

func isAll(word string) bool { return strings.EqualFold(word, "all") }

func (l *loader) setQueueHosts(q *Queue, value string) error {
	items := list(value)
	if q.Hosts = nil; len(items) == 1 && isAll(items[0]) {
		return nil
	}
	wanted := map[string]bool{}
	for _, item := range items {
		name, excluded := strings.CutPrefix(item, "~")
		if !isAll(item) && l.Host(name) == nil {
			return fmt.Errorf("no host %q is in the cluster file; want host names, all, or ~name to exclude one", name)
		}
		wanted[name] = !excluded
	}
	all := slices.ContainsFunc(items, isAll)
	for _, h := range l.Hosts {
		if in, named := wanted[h.Name]; in || all && !named {
			q.Hosts = append(q.Hosts, h.Name)
		}
	}
	if len(q.Hosts) == 0 {
		return errors.New("that leaves no host; name at least one")
	}
	return nil
}
