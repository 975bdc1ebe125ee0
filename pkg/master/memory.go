package master

import (
	"bytes"
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// leastRoom is how far a small heap may grow between collections.
	leastRoom = 16 << 20
	// largeHeap is where finding a page begins to cost as much as reading it.
	largeHeap = 128 << 20
)

// roomFor returns how far a heap may grow between collections. It is half where memory counts, in the
// smallest clusters and the largest, and between them up to nearly all, which saves time.
func roomFor(live uint64) uint64 {
	const small, generous = 32 << 20, 256 << 20
	return max(live/2, min(max(live, small)-small, generous), leastRoom)
}

// tendHeap paces the collector, and gets a large heap huge pages.
func tendHeap(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	setting, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	// Where they are always on there is nothing to ask for, and "never" is the administrator's word.
	mayAsk := bytes.Contains(setting, []byte("[madvise]")) && !strings.Contains(os.Getenv("GODEBUG"), "disablethp=1")
	for percent, askedAt := 0, uint64(0); ; {
		metrics.Read(samples)
		live := max(samples[0].Value.Uint64(), 4<<20)
		if next := int(100 * roomFor(live) / live); next != percent && os.Getenv("GOGC") == "" {
			percent = next
			debug.SetGCPercent(percent)
		}
		// The runtime breaks huge pages up as it returns memory, so a master at work asks again. One that
		// has shrunk stops, since the kernel would fill in what has been returned.
		inHeap, allocated := uintptr(unsafe.Pointer(&samples[0])), samples[1].Value.Uint64()
		if wanted := mayAsk && live > largeHeap && samples[2].Value.Uint64() < live/2; wanted && allocated > askedAt+live/2 {
			askedAt = allocated
			adviseHeap(inHeap, unix.MADV_HUGEPAGE, unix.MADV_COLLAPSE)
		} else if !wanted && askedAt > 0 {
			askedAt = 0
			adviseHeap(inHeap, unix.MADV_NOHUGEPAGE)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// adviseHeap takes the mappings near an address for the heap. A refusal costs only speed.
func adviseHeap(inHeap uintptr, advices ...uintptr) {
	const near = 1 << 38
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	for _, m := range mappings {
		if m.Inode == 0 && m.Perms.Write && max(m.StartAddr, inHeap)-min(m.StartAddr, inHeap) < near {
			for _, advice := range advices {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, advice)
			}
		}
	}
}
