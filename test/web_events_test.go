package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
)

// untilReady returns how each job last stood while the stream caught up.
func (r *eventReader) untilReady() map[string]string {
	r.t.Helper()
	statuses := map[string]string{}
	for event := r.next(); event != "ready"; event = r.next() {
		name, status, isJob := strings.Cut(event, " ")
		if statuses[name] = status; !isJob {
			r.t.Fatalf("the stream tells of %s", event)
		}
	}
	return statuses
}

func TestEventsResumeOnAnotherMaster(t *testing.T) {
	c := startCluster(t, "--masters", "3", "--slots", "4")
	c.setParams("CLEAN_PERIOD = 1")
	d, urls := c.door(), c.webURLs()
	follower := d.at(urls[1])
	c.expect("a follower's answer", follower.send("POST /jobs", "{}").Header.Get("Location"), d.url+"/api/v1/jobs")
	follower.fails(http.StatusServiceUnavailable, "no", "GET //readyz/leader", "")
	follower.works("GET //readyz", "", "")
	c.await("a follower's metrics", func() error {
		body := follower.send("GET //metrics", "").body
		return differs(fmt.Sprint(strings.Contains(body, "basalt_leader 0"), strings.Contains(body, "basalt_queue")), "true false")
	})

	heard := make(chan string, 100)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		heard <- fmt.Sprint(c.client().Watch(ctx, api.Subscription{Filter: api.Filter{Name: "followed"}}, func(news api.News) error {
			for _, info := range news.Jobs {
				heard <- fmt.Sprint(info.Job.ID, " ", info.Status)
			}
			if news.Current {
				heard <- "ready"
			}
			return nil
		}))
	}()
	c.expect("the Go client's first news", <-heard, "ready")

	c.submit("-H", "true")
	c.submit("-H", "true")
	stream := d.events("")
	stream.tells("ready")
	body := fmt.Sprintf(`{"command": %q, "dir": %q, "options": {"J": "followed"}}`, untilFinish, c.work)
	d.works("POST /jobs", body, "", "Idempotency-Key: k")
	stream.tells("3 PEND", "3 RUN")
	c.succeeds(stream.close())

	c.must("bresume", "2")
	c.submit("-H", "true")
	c.submit("exit 3")
	c.await("two jobs to leave the state", func() error { return differs(c.sh("bjobs -a -noheader -o jobid | xargs"), "3 1 4") })
	c.kill(daemon.Master, c.leader())
	d = d.at(c.webURLs()[0])
	c.expect("a retry on the next leader", d.works("POST /jobs", body, "id", "Idempotency-Key: k"), "3")

	stream = d.events("", "Last-Event-ID: "+stream.id)
	missed := stream.untilReady()
	delete(missed, "3") // the millisecond of the last event is told again
	c.expect("what was missed", fmt.Sprint(missed), "map[2:DONE 4:PSUSP 5:EXIT]")
	c.touch("finish")
	stream.tells("3 DONE")
	c.expect("named jobs", fmt.Sprint(d.events("?job=1,5").untilReady()), "map[1:PSUSP 5:EXIT]")

	for news := <-heard; news != "3 DONE"; news = <-heard {
		if !slices.Contains([]string{"3 PEND", "3 RUN", "ready"}, news) {
			t.Fatalf("the Go client hears %s", news)
		}
	}
	stop()
	for news := <-heard; news != context.Canceled.Error(); news = <-heard {
		c.expect("the Go client's last news", news, "ready")
	}
}

// One bkill ends more jobs than the leader keeps for watchers.
func TestAWatcherThatFallsBehindMissesNoEnd(t *testing.T) {
	const jobs = 33000
	c := startCluster(t)
	// The first job's end is that of all, in one entry, so no watcher can keep up.
	c.write("pack", "-H true\n"+strings.Repeat("-w done(1) -ti -env none true\n", jobs-1), 0o644)
	c.must("bsub", "-pack", "pack")
	ended, caughtUp := map[job.ID]bool{}, 0
	ctx, stop := context.WithTimeout(t.Context(), 2*patience)
	defer stop()
	err := c.client().Watch(ctx, api.Subscription{}, func(news api.News) error {
		for _, info := range news.Jobs {
			ended[info.Job.ID] = info.Status == job.Exited
		}
		if !news.Current {
			return nil
		} else if caughtUp++; caughtUp == 1 {
			c.must("bkill", "1")
		} else {
			stop()
		}
		return nil
	})
	if caughtUp != 2 || len(ended) != jobs {
		t.Errorf("it caught up %d times, heard of %d jobs, and ended with %v", caughtUp, len(ended), err)
	}
}

func TestAStreamRefusesWhatItCannotFollow(t *testing.T) {
	c := startCluster(t)
	c.submit("-H", "true")
	d := c.door()
	stream := d.events("")
	stream.tells("ready")
	now := sure(api.ParseCursor(stream.id))(t)
	for _, foreign := range []api.Cursor{{Epoch: now.Epoch, At: now.At, Record: now.Record + 1}, {Epoch: now.Epoch, At: 2 * now.At}} {
		err := c.client().Watch(t.Context(), api.Subscription{After: foreign}, func(api.News) error { return errors.New("it is followed") })
		c.expect("another cluster's cursor", err.Error(), api.StaleCursor)
	}

	many := api.Filter{Targets: slices.Repeat([]job.Target{{ID: 1}}, 25000)}
	err := c.client().Watch(t.Context(), api.Subscription{Filter: many}, func(api.News) error { return errors.New("it is followed") })
	c.expect("a large subscription", strings.Split(err.Error(), ";")[0], "Too many jobs are named for one stream")
	d.fails(http.StatusBadRequest, "name fewer jobs", "GET /jobs?job=1"+strings.Repeat(",1", 25000), "")
}
