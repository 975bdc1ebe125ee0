package lsf

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"basalt/pkg/api"
	"basalt/pkg/cli/option"
	"basalt/pkg/client"
	"basalt/pkg/text"
)

// pack submits a file's lines in batches. What it prints and where it stops are as if it took one at a time.
type pack struct {
	*console
	file    string
	line    bsub // that is being read
	table   *option.Table
	waiting []packed

	// A batch is on its way while the next is read. Until that is over, the output and these are its own.
	sending           sync.WaitGroup
	parsed, submitted int
	stopped           bool
}

type packed struct {
	number int
	bsub
}

// submitPack stops at the first bad line, unless LSB_PACK_SKIP_ERROR=Y.
func (b *bsub) submitPack(c *console, words []string) error {
	if len(words) > 0 || len(b.given) > 0 || b.wait || b.verbatim || b.variables != "" {
		return errors.New("-pack takes no command and no other option; put them on the file's lines")
	}
	file, err := os.ReadFile(b.pack)
	if err != nil {
		return fmt.Errorf("-pack: %w", err)
	}
	p := &pack{console: c, file: b.pack}
	p.table = c.table(&p.line)
	c.expectMuch()
	for i, line := range strings.Split(text.Decode(file), "\n") {
		if !p.read(i+1, line) {
			break
		}
	}
	p.drain()
	if c.printf("Total %d lines parsed, %d jobs submitted.\n", p.parsed, p.submitted); p.submitted < p.parsed || p.stopped {
		return exitCode(failure)
	}
	return nil
}

// read reports whether to go on.
func (p *pack) read(number int, line string) bool {
	args, err := text.Words(text.Straighten(line))
	if err == nil && len(args) == 0 {
		return true
	}
	var filters []filter
	if err == nil {
		filters, err = p.prepare(args)
	}
	if (err != nil || len(filters) > 0) && !p.drain() { // either must come after the lines before it
		return false
	}
	if err == nil {
		err = p.line.filter(p.console, filters)
	}
	if err != nil && p.drain() {
		p.fail(number, err)
	}
	if err != nil {
		return !p.stopped
	}
	p.waiting = append(p.waiting, packed{number, p.line})
	return len(p.waiting) < api.MaxBatch || p.dispatch()
}

// dispatch sets the waiting lines on their way, unless an earlier one has stopped the pack.
func (p *pack) dispatch() bool {
	if p.sending.Wait(); p.stopped {
		return false
	}
	lines := p.waiting
	p.waiting = make([]packed, 0, len(lines))
	p.sending.Go(func() { p.send(lines) })
	return true
}

func (p *pack) drain() bool {
	p.dispatch()
	p.sending.Wait()
	return !p.stopped
}

func (p *pack) prepare(args []string) ([]filter, error) {
	p.line, p.args = bsub{}, args
	words, err := new(*p.table).Scan(args) // a table counts the options that it has read
	switch b := &p.line; {
	case err != nil:
		return nil, err
	case b.pack != "" || b.wait || b.interactive():
		return nil, errors.New("-I, -K and -pack cannot be used in a pack; submit that job by itself")
	case len(words) == 0:
		return nil, &api.Error{Message: "No command is specified"}
	}
	return p.line.prepare(p.console, words)
}

func (p *pack) send(left []packed) {
	jobs := make([]api.Submission, len(left))
	for i := range left {
		jobs[i] = left[i].Submission
	}
	for len(left) > 0 && !p.stopped {
		err := p.cluster.SubmitAll(p.ctx, jobs[len(jobs)-len(left):], func(taken []api.Submitted) error {
			lines := left[:len(taken)]
			left, p.parsed, p.submitted = left[len(taken):], p.parsed+len(taken), p.submitted+len(taken)
			return p.announce(taken, func(i int) *bsub { return &lines[i].bsub })
		})
		if _, said := errors.AsType[exitCode](err); said {
			p.stopped = true
		} else if err != nil {
			p.fail(left[0].number, left[0].placed(err))
			if outage, ok := errors.AsType[*client.OutageError](err); ok && outage.MaybeDone && len(left) > 1 {
				p.notef("So may those of the lines up to %d.", left[len(left)-1].number)
			}
			left = left[1:]
		}
	}
}

func (p *pack) fail(number int, err error) {
	p.report(&bsub{}, fmt.Errorf("%s:%d: %w", p.file, number, err))
	p.parsed, p.stopped = p.parsed+1, isOutage(err) || !p.enabled("LSB_PACK_SKIP_ERROR", false)
}
