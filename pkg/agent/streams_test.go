package agent

import (
	"io"
	"net"
	"strings"
	"testing"
)

// departed is a peer that has closed its connection. What it said last can be read only after a write to it has failed.
type departed struct {
	net.Conn
	failed    chan struct{}
	lastWords io.Reader
}

func (d departed) Write([]byte) (int, error) {
	close(d.failed)
	return 0, io.ErrClosedPipe
}

func (d departed) Read(p []byte) (int, error) {
	<-d.failed
	return d.lastWords.Read(p)
}

func TestWhatACommandSaidBeforeItClosedStillReachesRes(t *testing.T) {
	near, res := net.Pipe()
	go func() {
		defer near.Close()
		splice(departed{failed: make(chan struct{}), lastWords: strings.NewReader("taken")}, near)
	}()
	if _, err := res.Write([]byte("too late")); err != nil {
		t.Fatal(err)
	}
	if heard, _ := io.ReadAll(res); string(heard) != "taken" {
		t.Errorf("res has heard %q", heard)
	}
}
