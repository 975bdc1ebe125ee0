package master

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector lets a very small heap grow by more than Go's default, which saves time, and a larger one by less.
func paceCollector(ctx context.Context) {
	const leastRoom, leastPercent = 16 << 20, 35
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := 0; os.Getenv("GOGC") == ""; {
		metrics.Read(live)
		size := max(live[0].Value.Uint64(), 4<<20)
		room := max(min(size*2/3, 256<<20), leastRoom)
		if next := max(int(100*room/size), leastPercent); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}
