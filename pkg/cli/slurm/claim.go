package slurm

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"basalt/pkg/cli/compat"
	"basalt/pkg/job"
)

// node is one of a job's hosts, with all that the job has there.
type node struct {
	name        string
	slots, gpus int
	allowed     bool
}

// demand is what a step needs of its job.
type demand struct {
	all           []node
	tasks, cpus   int
	nodes, onNode int           // 0 for any number
	gpus          compat.Amount // for each node or task. With none, the tasks see all and claim none.
}

// claim is a step's part of its job, which it keeps until release or its end.
type claim struct {
	job.Step
	gpusOn  []int   // how many its tasks see on each of its hosts
	devices [][]int // each task's, by their positions on its host
	release func()
}

func (c claim) size() int { return len(c.devices) }

// vacancy is the positions of the slots and GPUs that are free on a node.
type vacancy struct{ slots, gpus []int }

// place returns the tasks for each node, or nil if they do not fit.
func (d demand) place(free []vacancy) []int {
	room, order := make([]int, len(d.all)), []int{}
	for i, v := range free {
		room[i] = min(len(v.slots)/d.cpus, cmp.Or(d.onNode, d.tasks))
		if each := int(d.gpus.Of); d.gpus.Per == compat.PerTask && each > 0 {
			room[i] = min(room[i], len(v.gpus)/each)
		} else if len(v.gpus) < each {
			room[i] = 0
		}
		if !d.all[i].allowed {
			room[i] = 0
		} else if room[i] > 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return room[b] - room[a] })
	for _, i := range order[min(cmp.Or(d.nodes, len(order)), len(order)):] {
		room[i] = 0
	}
	each, left := job.Spread(d.tasks, room)
	if left > 0 || len(order) < d.nodes || d.tasks == 0 {
		return nil
	}
	return each
}

// ledger is the file in which a job's steps lock a byte for each slot and GPU, so that the kernel frees them however a step ends.
// Byte 0 lets one step choose at a time. Its length counts the steps. Without a file, all is free.
type ledger struct{ file *os.File }

func (l ledger) lock(command int, kind int16, at int) bool {
	if l.file == nil {
		return true
	}
	err := error(syscall.EINTR)
	for errors.Is(err, syscall.EINTR) {
		err = syscall.FcntlFlock(l.file.Fd(), command, &syscall.Flock_t{Type: kind, Start: int64(at), Len: 1})
	}
	return !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES)
}

// visit calls do with each slot and GPU of the job, and its byte.
func (d demand) visit(do func(node int, isGPU bool, position, at int)) {
	at := 1
	for i, n := range d.all {
		for position := range n.slots + n.gpus {
			do(i, position >= n.slots, either(position < n.slots, position, position-n.slots), at+position)
		}
		at += n.slots + n.gpus
	}
}

// seize locks all that is free.
func (d demand) seize(l ledger) []vacancy {
	free := make([]vacancy, len(d.all))
	d.visit(func(node int, isGPU bool, position, at int) {
		if list := either(isGPU, &free[node].gpus, &free[node].slots); l.lock(syscall.F_SETLK, syscall.F_WRLCK, at) {
			*list = append(*list, position)
		}
	})
	return free
}

// stepPause is the time between a step's looks for room.
const stepPause = 10 * time.Millisecond

// claim waits until the other steps that use the ledger at that path leave room, unless it overlaps them.
func (d demand) claim(path string, overlaps bool, waiting func()) (c claim, err error) {
	if d.place(d.seize(ledger{})) == nil {
		return c, errors.New("More processors, nodes or GPUs requested than the job has") //nolint:staticcheck // as Slurm's sentence begins
	}
	var l ledger
	c.release = func() {}
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil { // a step from outside the job has no path
		_, writeErr := file.Write([]byte{'.'})
		steps, err := file.Seek(0, io.SeekCurrent)
		if c.ID, c.release = int(steps)-1, func() { file.Close() }; writeErr != nil || err != nil {
			return c, errors.Join(writeErr, err)
		} else if !overlaps {
			l.file = file
		}
	}
	l.lock(syscall.F_SETLKW, syscall.F_WRLCK, 0)
	defer l.lock(syscall.F_SETLK, syscall.F_UNLCK, 0)
	free := d.seize(l)
	for waited := time.Duration(0); d.place(free) == nil; waited += stepPause {
		if waited == quietWait {
			waiting()
		}
		time.Sleep(stepPause)
		free = d.seize(l)
	}
	kept := d.divide(&c, free)
	d.visit(func(node int, isGPU bool, position, at int) {
		if _, keeps := slices.BinarySearch(either(isGPU, kept[node].gpus, kept[node].slots), position); !keeps {
			l.lock(syscall.F_SETLK, syscall.F_UNLCK, at)
		}
	})
	return c, nil
}

// divide fills in the claim, and returns what it takes of each node.
func (d demand) divide(c *claim, free []vacancy) []vacancy {
	taken, each := make([]vacancy, len(free)), int(d.gpus.Of)
	for i, tasks := range d.place(free) {
		if tasks == 0 {
			continue
		}
		taken[i] = vacancy{free[i].slots[:tasks*d.cpus], free[i].gpus[:either(d.gpus.Per == compat.PerTask, tasks*each, each)]}
		c.Hosts, c.Tasks, c.gpusOn = append(c.Hosts, d.all[i].name), append(c.Tasks, tasks), append(c.gpusOn, cmp.Or(len(taken[i].gpus), d.all[i].gpus))
		for local := range tasks {
			if d.gpus.Per == compat.PerTask {
				c.devices = append(c.devices, taken[i].gpus[local*each:][:each])
			} else {
				c.devices = append(c.devices, taken[i].gpus)
			}
		}
	}
	return taken
}
