package master

import (
	"bytes"
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// leastRoom is how far a small heap may grow between collections.
	leastRoom = 12 << 20
	// largeHeap is where finding a page begins to cost as much as reading it.
	largeHeap = 128 << 20
)

// tendHeap lets a very small heap grow by more than Go's default, which saves time, and a larger one by less. A large one gets huge pages.
func tendHeap(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	setting, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	// Where they are always on there is nothing to ask for, and "never" is the administrator's word.
	mayAsk := bytes.Contains(setting, []byte("[madvise]"))
	for percent, askedAt := 0, uint64(0); ; {
		metrics.Read(samples)
		live := max(samples[0].Value.Uint64(), 4<<20)
		if next := int(100 * max(live*11/20, leastRoom) / live); next != percent && os.Getenv("GOGC") == "" {
			percent = next
			debug.SetGCPercent(percent)
		}
		// The runtime breaks huge pages up as it returns memory, so a master at work asks again.
		if allocated := samples[1].Value.Uint64(); mayAsk && live > largeHeap && allocated > askedAt+live/2 {
			askedAt = allocated
			askForHugePages(uintptr(unsafe.Pointer(&samples[0])))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// askForHugePages does so for the mappings near an address, which are the heap. A refusal costs only speed.
func askForHugePages(inHeap uintptr) {
	const near = 1 << 38
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if m.Inode == 0 && m.Perms.Write && max(m.StartAddr, inHeap)-min(m.StartAddr, inHeap) < near {
			for _, advice := range [...]uintptr{unix.MADV_HUGEPAGE, unix.MADV_COLLAPSE} {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, advice)
			}
		}
	}
}
