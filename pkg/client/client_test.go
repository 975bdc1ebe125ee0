package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// served returns a client of a lim that answers each connection with the next of the functions.
func served(t *testing.T, answers ...func(net.Conn, api.Request)) *Client {
	t.Helper()
	dir, err := os.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", api.SocketPath(dir, api.LimSocket))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(listener.Close(), dir.Close()) })
	go func() {
		for _, answer := range answers {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			var request api.Request
			if codec.Read(conn, api.MaxRequest, &request) == nil {
				answer(conn, request)
			}
			conn.Close()
		}
	}()
	return &Client{RunDir: dir.Name(), Patience: time.Minute}
}

// listing sends so many parts, each with its number, and says of all but the last that more follow.
func listing(sent, last int) func(net.Conn, api.Request) {
	return func(conn net.Conn, _ api.Request) {
		for i := 1; i <= sent; i++ {
			part := api.JobList{Missing: []job.Target{{ID: job.ID(i)}}, Warning: strings.Repeat(" ", 64<<10)}
			_ = codec.Write(conn, api.Reply{Result: codec.Marshal(part), More: i < last})
		}
	}
}

func TestAListingThatBreaksOffIsAnError(t *testing.T) {
	var got []job.Target
	err := served(t, listing(0, 3), listing(2, 3), listing(3, 3)).EachJobs(t.Context(), api.JobQuery{}, func(part api.JobList) error {
		got = append(got, part.Missing...)
		return nil
	})
	if !errors.Is(err, ErrCutShort) || fmt.Sprint(got) != "[1 2]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAWholeListIsAskedForAgain(t *testing.T) {
	list, err := served(t, listing(2, 3), listing(3, 3)).Jobs(t.Context(), api.JobQuery{})
	if err != nil || fmt.Sprint(list.Missing) != "[1 2 3]" {
		t.Errorf("got %v, %v", list.Missing, err)
	}
}

func TestATakerThatStallsDoesNotStallTheCluster(t *testing.T) {
	defer func(usual time.Duration) { stallTime = usual }(stallTime)
	stallTime = time.Millisecond
	const parts = 100
	sent := make(chan struct{})
	var got []job.ID
	err := served(t, func(conn net.Conn, r api.Request) {
		listing(parts, parts)(conn, r)
		close(sent)
	}).EachJobs(t.Context(), api.JobQuery{}, func(part api.JobList) error {
		<-sent
		got = append(got, part.Missing[0].ID)
		return nil
	})
	if err != nil || len(got) != parts || !slices.IsSorted(got) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestATakersErrorEndsTheListing(t *testing.T) {
	own := errors.New("the disk is full")
	if err := served(t, listing(100, 100)).EachJobs(t.Context(), api.JobQuery{}, func(api.JobList) error { return own }); !errors.Is(err, own) || errors.Is(err, ErrCutShort) {
		t.Errorf("got %v", err)
	}
}

func TestASilentLimEndsInAnOutage(t *testing.T) {
	silent := func(conn net.Conn, _ api.Request) { _, _ = conn.Read(make([]byte, 1)) }
	impatient := served(t, silent)
	impatient.Patience = 50 * time.Millisecond
	_, timedOut := Call(t.Context(), impatient, api.Identify, api.None{})
	ctx, cancel := context.WithCancel(t.Context())
	_, cancelled := Call(ctx, served(t, func(conn net.Conn, r api.Request) {
		cancel()
		silent(conn, r)
	}), api.Identify, api.None{})
	for cause, err := range map[error]error{os.ErrDeadlineExceeded: timedOut, context.Canceled: cancelled} {
		if outage, ok := errors.AsType[*OutageError](err); !ok || !outage.MaybeDone || !errors.Is(err, cause) {
			t.Errorf("got %v, want %v", err, cause)
		}
	}
}

func TestARequestLargerThanTheSocketArrivesWhole(t *testing.T) {
	want := strings.Repeat("x", 4<<20)
	got, err := Call(t.Context(), served(t, func(conn net.Conn, r api.Request) { _ = codec.Write(conn, api.Reply{Result: r.Args}) }), api.Method[string, string]("echo"), want)
	if err != nil || got != want {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestAListWithHalfAJobIsRefused(t *testing.T) {
	for _, list := range []api.JobList{
		{Jobs: []api.JobInfo{{}}},
		{Jobs: []api.JobInfo{{Job: &job.Job{ID: 1}}}},
		{Jobs: []api.JobInfo{{Job: &job.Job{Spec: &job.Spec{}, Allocation: &job.Allocation{}}}}},
		{Brief: []api.BriefJobs{{Kinds: make([]api.JobKind, 1), Kind: []uint16{0}}}},
		{Brief: []api.BriefJobs{{Kind: []uint16{0}, IDs: []job.ID{1}, Submitted: []job.Time{1}, Names: []string{"a"}}}},
	} {
		c := served(t, func(conn net.Conn, _ api.Request) { _ = codec.Write(conn, api.Reply{Result: codec.Marshal(list)}) })
		if _, err := c.Jobs(t.Context(), api.JobQuery{}); err == nil || !strings.Contains(err.Error(), "not whole") {
			t.Errorf("%+v: got %v", list, err)
		}
	}
}
