package codec

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyBytesSurviveInAStringAndNoPrefixPassesForAFrame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))
		var frame bytes.Buffer
		var got string
		if err := errors.Join(Write(&frame, want), Read(bytes.NewReader(frame.Bytes()), Unlimited, &got)); err != nil || got != want {
			t.Fatalf("read back %q, %v", got, err)
		}
		cut := rapid.IntRange(1, frame.Len()-1).Draw(t, "cut")
		if err := Read(bytes.NewReader(frame.Bytes()[:cut]), Unlimited, &got); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("%d of %d bytes gave %v", cut, frame.Len(), err)
		}
	})
}

func TestTheLimitIsExact(t *testing.T) {
	var frame bytes.Buffer
	if err := Write(&frame, "12345"); err != nil {
		t.Fatal(err)
	}
	for limit, want := range map[int]error{6: nil, 5: ErrTooLarge} {
		if err := Read(bytes.NewReader(frame.Bytes()), limit, new(string)); !errors.Is(err, want) {
			t.Errorf("limit %d: got %v, want %v", limit, err, want)
		}
	}
}

func TestOnlyAMasterSendsVeryLongLists(t *testing.T) {
	var frame bytes.Buffer
	if err := Write(&frame, make([]struct{}, 1<<18+1)); err != nil {
		t.Fatal(err)
	}
	for limit, taken := range map[int]bool{16 << 20: false, Unlimited: true} {
		if err := Read(bytes.NewReader(frame.Bytes()), limit, new([]struct{})); (err == nil) != taken {
			t.Errorf("limit %d: got %v", limit, err)
		}
	}
}

func TestWhatIsReadOutlastsTheNextFrame(t *testing.T) {
	type message struct {
		Bytes []byte
		Raw   Raw
	}
	var frames bytes.Buffer
	sent := []message{{bytes.Repeat([]byte("a"), 70<<10), Marshal("first")}, {[]byte("b"), Marshal("second")}, {[]byte("c"), Marshal("third")}}
	got := make([]message, len(sent))
	for i, m := range sent {
		if err := errors.Join(Write(&frames, m), Read(&frames, Unlimited, &got[i])); err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(got, sent) {
		t.Error("a message has changed")
	}
}

func TestTagsAreRefused(t *testing.T) {
	if err := Unmarshal([]byte{0xc2, 0x18, 0x18}, new(Raw)); err == nil {
		t.Error("a bad tag was taken")
	}
}
