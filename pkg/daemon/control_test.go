package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyTheEndOfALogIsRead(t *testing.T) {
	path, log := filepath.Join(t.TempDir(), "log"), strings.Repeat("old\n", 1<<16)+"new\n"
	if err := os.WriteFile(path, []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	for offset, want := range map[int]string{0: log[len(log)-64<<10:], len(log) - 4: "new\n", len(log) + 1: ""} {
		if got := logTail(path, int64(offset)); got != want {
			t.Errorf("after %d come %d bytes, want the last %d", offset, len(got), len(want))
		}
	}
}
