package test

import (
	"bufio"
	"context"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"basalt/pkg/api"
)

// startWithLongListing returns a cluster whose daemons are capped, and whose jobs take 40 MB to list.
func startWithLongListing(t *testing.T) *cluster {
	t.Helper()
	c := startCluster(t)
	batch := heldJobs(400, "")
	for i := range batch.Jobs {
		batch.Jobs[i].Submission.Command = padded("true #", "x", 50<<10)
	}
	for submit := c.otherUser("many"); len(batch.Jobs) > 0; {
		taken := sure(submit(api.Batch{Jobs: batch.Jobs[:min(len(batch.Jobs), 50)]}))(t)
		batch.Jobs = batch.Jobs[len(taken):]
	}
	c.capMemory("master1/mbatchd")
	return c
}

func TestUnreadAnswersOfTheAPIHoldBoundedMemory(t *testing.T) {
	c := startWithLongListing(t)
	d := c.door()
	var begun atomic.Int32
	for _, path := range []string{"/jobs?user=all", "/jobs?user=all&order=latest", "/events?user=all&after=1-1-0"} {
		for range 100 {
			request := d.request("GET "+path, "")
			conn := sure(net.Dial("tcp", request.URL.Host))(t)
			t.Cleanup(func() { conn.Close() })
			noError(t, request.Write(conn))
			go func() {
				if status, _ := bufio.NewReader(conn).ReadString('\n'); strings.Contains(status, "200") {
					begun.Add(1)
				}
			}()
		}
	}
	c.await("the first answers", func() error { return differs(strconv.FormatBool(begun.Load() >= 8), "true") })
	c.must("bsub", "-K", "true")
	d.shows("/cluster", "jobs/held", "400")
}

func TestUnreadListingsHoldBoundedMemory(t *testing.T) {
	c := startWithLongListing(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var begun atomic.Int32
	cluster := c.client()
	for range 40 {
		go func() {
			_ = cluster.EachJobs(ctx, api.JobQuery{Filter: api.Filter{User: api.AllUsers}}, func(api.JobList) error { // it ends with the test
				begun.Add(1)
				<-ctx.Done()
				return ctx.Err()
			})
		}()
	}
	c.await("the first answers", func() error { return differs(strconv.FormatBool(begun.Load() >= 8), "true") })
	c.must("bsub", "-K", "true")
	c.expect("a short listing meanwhile", c.show("400", "stat"), "PSUSP")
}
