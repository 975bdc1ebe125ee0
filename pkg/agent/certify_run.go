package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/disk"
	"basalt/pkg/gpu"
	"basalt/pkg/gpu/capture"
	"basalt/pkg/host"
)

// certifyJournal is on disk from before a certification's first change until its GPU is as it was found.
type certifyJournal struct {
	Certification api.Certification  `cbor:"1,keyasint,omitempty"`
	Boot          string             `cbor:"2,keyasint,omitempty"`
	MIG           bool               `cbor:"3,keyasint,omitempty"`
	Layout        []capture.Instance `cbor:"4,keyasint,omitempty"`
}

const certifyJournalPrefix = "certifying-"

// The steps around the trials.
const (
	prepareStep = "Prepare"
	restoreStep = "Restore"
)

var errNoLongerManaged = errors.New("LSF_MANAGE_MIG was set to N")

// restoreTries is how often the layout is tried before the command is told that it cannot be put back.
const restoreTries = 5

func (c *certification) journalPath() string {
	return filepath.Join(c.dirs.Local, certifyJournalPrefix+url.PathEscape(c.GPU))
}

func (c *certification) survey() *host.GPU {
	return cmp.Or(c.gpus.GPU(c.GPU), &host.GPU{Fault: "the GPU is gone"})
}

func (c *certification) fail(step string, err error) {
	c.tell(api.CertifyStep{Check: host.Check{Step: step, Verdict: host.Broken, Finding: err.Error()}})
}

func (c *certification) run() {
	if err := c.awaitTurn(); err != nil {
		c.end(api.CertifyEnd{Stopped: err.Error()})
		return
	}
	journal, err := c.prepare()
	if err != nil {
		c.fail(prepareStep, err)
		c.end(api.CertifyEnd{})
		return
	}
	c.finish(journal, c.tryAll())
}

// awaitTurn returns nil once the GPU is idle and a command is watching.
func (c *certification) awaitTurn() error {
	select {
	case <-c.ordered.done:
	case <-c.stopped.Done():
	}
	select {
	case <-c.watched.done:
	case <-c.stopped.Done():
	case <-time.After(commandPatience):
		c.stop(errNoCommand)
	}
	return context.Cause(c.stopped)
}

// prepare writes down how the GPU is found.
func (c *certification) prepare() (journal certifyJournal, err error) {
	c.found = c.survey()
	g := c.found
	journal = certifyJournal{Certification: c.Certification, Boot: c.boot, MIG: g.MIG}
	state := "MIG is off, so nothing is changed"
	switch {
	case g.Fault != "":
		err = errors.New(g.Fault)
	case !g.MIG:
	case !c.policy.Load().ManageMIG:
		err = api.ErrUnmanaged
	case len(g.Profiles) == 0:
		err = errors.New("MIG is on, and the driver offers no profile")
	default:
		journal.Layout, err = c.gpus.IdleLayout(c.GPU)
		state = "it has " + gpu.Describe(g.Profiles, journal.Layout)
	}
	if err == nil {
		err = disk.Replace(c.journalPath(), codec.Marshal(journal), 0o600)
	}
	if err != nil {
		return journal, err
	}
	finding := fmt.Sprintf("%s, driver %s, %s; %s", g.Model, g.Driver, g.UUID, state)
	c.tell(api.CertifyStep{Check: host.Check{Step: prepareStep, Verdict: host.Fine, Finding: finding}})
	if g.Simulated {
		c.warn("Hardware", "the GPU and its CUDA are simulated", "")
	}
	return journal, nil
}

// tryAll goes on after a trial that fails, for as long as the GPU can be emptied. The error is why it was stopped.
func (c *certification) tryAll() error {
	if err := c.empty(); err != nil {
		c.fail("Empty", err)
		return nil
	}
	trials := planTrials(c.found)
	for i, t := range trials {
		if err := context.Cause(c.stopped); err != nil {
			return err
		}
		step, err := c.try(t)
		if c.found.MIG && !c.policy.Load().ManageMIG { // the trial then says nothing of the GPU
			return errNoLongerManaged
		}
		step.Number, step.Of = i+1, len(trials)
		if err != nil {
			step.Check.Verdict, step.Check.Finding = host.Broken, err.Error()
		}
		c.tell(step)
		if err != nil && (errors.Is(err, errHangs) || c.survey().Fault != "" || c.empty() != nil) {
			break
		}
	}
	return nil
}

func (c *certification) empty() (err error) {
	if c.found.MIG {
		_, err = c.gpus.SetLayout(c.GPU, nil)
	}
	return err
}

// finish puts the layout back, and answers the command. If that fails it goes on trying,
// and so keeps the GPU closed, until an administrator gives the GPU another task.
func (c *certification) finish(journal certifyJournal, stopped error) {
	var end api.CertifyEnd
	if stopped != nil {
		end.Stopped = stopped.Error()
	}
	for try, pause := 1, firstRetry; ; try, pause = try+1, min(2*pause, pollPeriod) {
		finding, err := c.restore(journal)
		if err == nil {
			if !end.Unrestored {
				c.tell(api.CertifyStep{Check: host.Check{Step: restoreStep, Verdict: host.Fine, Finding: finding}})
			}
			break
		}
		c.trouble.Ring()
		if try == restoreTries {
			slog.Warn("cannot put back a GPU's layout, and will keep trying", "gpu", c.GPU, "error", err)
			end.Unrestored = true
			c.fail(restoreStep, err)
			c.end(end)
		}
		if end.Unrestored && c.superseded.happened() {
			break
		}
		time.Sleep(pause)
	}
	if err := cmp.Or(os.Remove(c.journalPath()), disk.Sync(c.dirs.Local)); err != nil {
		slog.Warn("cannot remove the journal of a certification", "error", err)
	}
	if !end.Unrestored {
		c.end(end)
	}
}

func (c *certification) restore(journal certifyJournal) (finding string, err error) {
	switch {
	case !journal.MIG:
		return "nothing was changed", nil
	case journal.Boot != c.boot:
		return "the host has been rebooted, which no instance outlasts", nil
	}
	now, err := c.gpus.SetLayout(c.GPU, journal.Layout)
	if err != nil {
		return "", err
	}
	finding = "it has " + gpu.Describe(c.survey().Profiles, now) + ", as before"
	if !slices.Equal(computeUUIDs(now), computeUUIDs(journal.Layout)) {
		finding += "; the driver has given the MIG devices new UUIDs"
	}
	return finding, nil
}

func computeUUIDs(layout []capture.Instance) (uuids []string) {
	for _, in := range layout {
		for _, compute := range in.Computes {
			uuids = append(uuids, compute.UUID)
		}
	}
	return uuids
}

// resume puts back the GPUs that an earlier lim was certifying. It does not try them again, since a trial may be what ended that lim.
func (r *certifier) resume(discovered <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries, _ := os.ReadDir(r.agent.dirs.Local) // the spool has been opened in it
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), certifyJournalPrefix) {
			continue
		}
		var journal certifyJournal
		content, err := os.ReadFile(filepath.Join(r.agent.dirs.Local, entry.Name()))
		if err = cmp.Or(err, codec.Unmarshal(content, &journal)); err != nil {
			slog.Warn("cannot read the journal of a certification", "file", entry.Name(), "error", err)
			continue
		}
		c := r.begin(journal.Certification, func(c *certification) {
			select {
			case <-discovered: // a try before that would count as the driver's failure
			case <-time.After(c.gpus.Patience):
			}
			c.finish(journal, errRestarted)
		})
		r.agent.running.Go(func() { <-c.ended.done })
	}
}
