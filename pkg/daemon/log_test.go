package daemon

import (
	"bufio"
	"fmt"
	"io"
	"testing"
)

func TestAHungLogHoldsUpNobodyAndSaysWhatItDropped(t *testing.T) {
	read, hung := io.Pipe()
	w := NewLogWriter(hung)
	for i := range logBacklog + 5 {
		fmt.Fprintln(w, i)
	}
	lines := bufio.NewScanner(read)
	for i := range logBacklog {
		if !lines.Scan() || lines.Text() != fmt.Sprint(i) {
			t.Fatalf("line %d is %q", i, lines.Text())
		}
	}
	if !lines.Scan() || lines.Text() != "5 lines were dropped while this log could not be written" {
		t.Errorf("the last line is %q", lines.Text())
	}
}
