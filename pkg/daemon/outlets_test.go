package daemon

import (
	"io"
	"net"
	"testing"
	"time"
)

func TestAnUnreadAnswerMakesWayOnlyForItsOwnUser(t *testing.T) {
	outlets := NewOutlets(1, time.Nanosecond)
	near, far := net.Pipe()
	defer far.Close()
	unread := outlets.TryOpen("ann", func() { near.Close() })
	ended := make(chan error, 1)
	go func() {
		defer unread.Close()
		ended <- unread.Write(func() error {
			_, err := near.Write([]byte("ab"))
			return err
		})
	}()
	if outlets.TryOpen("ann", nil) != nil {
		t.Fatal("a second outlet is open")
	}
	outlets.Open("bob", nil).Close()
	if _, err := io.ReadFull(far, make([]byte, 1)); err != nil {
		t.Fatalf("the answer was cut off for another user: %v", err)
	}
	outlets.Open("ann", nil).Close()
	if <-ended == nil {
		t.Error("the unread answer was not cut off")
	}
	if len(outlets.users) > 0 {
		t.Errorf("%d users are still remembered", len(outlets.users))
	}
}
