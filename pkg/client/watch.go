package client

import (
	"bufio"
	"context"
	"errors"
	"time"

	"basalt/pkg/api"
)

// errInterrupted ends a stream that can be taken up again.
var errInterrupted = errors.New("the stream was interrupted")

// Watch passes news of jobs to take until ctx ends, take returns an error, or the cluster has been away for
// longer than Patience. It resumes by itself after a failover, so take may hear of a status twice.
// A later Watch resumes from the Cursor of the latest news that was dealt with.
func (c *Client) Watch(ctx context.Context, s api.Subscription, take func(api.News) error) error {
	for {
		err := c.retry(ctx, string(api.Watch), s, func(from *socket) error {
			for r, begun := bufio.NewReader(from), false; ; begun = true {
				p := readPart[api.News](r)
				if refusal, refused := errors.AsType[*api.Error](p.err); p.err != nil && begun && (!refused || refusal.Retry) {
					return final{errInterrupted}
				} else if p.err != nil {
					return p.err
				} else if err := take(p.result); err != nil {
					return final{err}
				}
				s.After, from.deadline = p.result.Cursor, time.Now().Add(3*api.Heartbeat)
			}
		})
		if ctx.Err() != nil {
			return ctx.Err()
		} else if !errors.Is(err, errInterrupted) {
			return err
		}
	}
}
