package client

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
)

// part is one reply of an answer, or why it did not come.
type part[Result any] struct {
	result Result
	more   bool
	err    error
}

func readPart[Result any](r io.Reader) (p part[Result]) {
	var reply api.Reply
	if err := codec.Read(r, api.MaxReply, &reply); err != nil {
		return part[Result]{err: fmt.Errorf("no answer came: %w", err)}
	} else if reply.Error != nil {
		return part[Result]{err: reply.Error}
	}
	err := codec.Unmarshal(reply.Result, &p.result)
	if list, ok := any(&p.result).(*api.JobList); ok && err == nil {
		err = list.Check()
	}
	if err != nil {
		return part[Result]{err: api.Errorf("The answer cannot be read: %v", err)}
	}
	p.more = reply.More
	return p
}

// stallTime is far below the time after which lim gives up on a caller that does not read.
var stallTime = 5 * time.Second

// readAnswer passes each part to take, while the next is being read. It waits for each as long as for the first.
func readAnswer[Result any](s *socket, patience time.Duration, take func(Result) error) error {
	r := bufio.NewReader(s)
	p := readPart[Result](r)
	if !p.more {
		return p.give(take)
	}
	rest, unwanted := make(chan part[Result], 1), make(chan struct{})
	go func() {
		defer close(rest)
		readAhead(func() part[Result] {
			s.deadline = time.Now().Add(patience)
			return readPart[Result](r)
		}, rest, unwanted)
	}()
	err := p.give(take)
	for err == nil && p.more {
		p = <-rest
		err = p.give(take)
	}
	close(unwanted)
	for range rest { // the socket is the reader's until it stops
	}
	return err
}

func (p part[Result]) give(take func(Result) error) error {
	if p.err != nil {
		return p.err
	}
	return take(p.result)
}

// readAhead keeps a part or two in memory. If the taker stalls, as behind a pager, it keeps all the rest.
func readAhead[Result any](read func() part[Result], to chan<- part[Result], unwanted <-chan struct{}) {
	for ahead := []part[Result]{read()}; len(ahead) > 0; {
		var stalled <-chan time.Time
		if ahead[len(ahead)-1].more {
			stalled = time.After(stallTime)
		}
		select {
		case to <- ahead[0]:
			if ahead = ahead[1:]; stalled != nil {
				ahead = append(ahead, read())
			}
		case <-stalled:
			for ahead[len(ahead)-1].more {
				ahead = append(ahead, read())
			}
		case <-unwanted:
			return
		}
	}
}

// final is an error that another try must not follow.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// ErrCutShort means that a listing broke off after some of it had been passed on.
var ErrCutShort = errors.New("The listing is incomplete, as the cluster stopped answering; ask again") //nolint:staticcheck // commands show it as it is
