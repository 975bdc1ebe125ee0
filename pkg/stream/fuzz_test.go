package stream

import (
	"bytes"
	"io"
	"reflect"
	"testing"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/test/fuzzing"
	"basalt/test/fuzzing/sample"
)

type recording struct {
	io.Reader
	io.Writer
}

func (recording) Close() error { return nil }

// The input is what the other end sends, and is also read as each message that opens a connection.
func FuzzFrames(f *testing.F) {
	var frames bytes.Buffer
	for _, frame := range []Frame{
		{Serial: 1, Data: []byte("a")}, {Taken: 1}, {Serial: 1}, {Serial: 2, Window: &api.Window{Rows: 1}, Signal: 2}, {Serial: 9}, {Serial: 3, Taken: 9, Exit: &Exit{1, "x"}},
	} {
		_ = codec.Write(&frames, frame) // a buffer takes everything
		f.Add(bytes.Clone(frames.Bytes()))
	}
	for _, message := range []any{api.Request{Version: 1, Args: codec.Marshal("x")}, api.Admission{Attachment: api.Attachment{Task: &api.Task{Argv: []string{"a"}}}},
		api.Orders{Start: []api.Start{{}}}, api.Report{Inventory: sample.Inventory("a"), Load: sample.Load("a")}} {
		frames.Reset()
		_ = codec.Write(&frames, message)
		f.Add(bytes.Clone(frames.Bytes()))
	}
	f.Add([]byte("\x00\x7f\xff\xff\xa1\x03\x9a\x00\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, read := range []func(*testing.T, []byte){
			roundTrip[api.Request], roundTrip[api.Call], roundTrip[api.Reply], roundTrip[api.Hello], roundTrip[api.Welcome],
			roundTrip[api.Report], roundTrip[api.Orders], roundTrip[api.Admission], roundTrip[Frame], serve,
		} {
			fuzzing.Frugal(t, len(input), func() { read(t, input) })
		}
	})
}

func roundTrip[T any](t *testing.T, input []byte) {
	var first, second, third T
	if codec.Read(bytes.NewReader(input), api.MaxRequest, &first) != nil {
		return
	}
	// The first trip may turn an empty list into none.
	if err := codec.Unmarshal(codec.Marshal(first), &second); err != nil {
		t.Fatalf("%+v cannot be passed on: %v", first, err)
	}
	if err := codec.Unmarshal(codec.Marshal(second), &third); err != nil || !bytes.Equal(codec.Marshal(second), codec.Marshal(third)) {
		t.Fatalf("%+v is passed on as %+v: %v", second, third, err)
	}
}

func serve(t *testing.T, input []byte) {
	var want []Frame
	for r := bytes.NewReader(input); ; {
		var f Frame
		if codec.Read(r, MaxFrame, &f) != nil || len(input) > window {
			break
		} else if f.Serial == uint64(len(want))+1 {
			want = append(want, f)
		}
	}
	taken := make(chan Frame, len(input))
	e := New(func(f Frame) { taken <- f })
	defer e.Close()
	e.Send(Frame{Data: []byte("out")})
	for range 2 { // a new connection repeats what the old one brought
		if e.Serve(recording{bytes.NewReader(input), io.Discard}) == nil {
			t.Fatal("the connection has ended without an error")
		}
	}
	for _, f := range want {
		if got := <-taken; !reflect.DeepEqual(got, f) {
			t.Fatalf("got %+v, want %+v", got, f)
		}
	}
}
