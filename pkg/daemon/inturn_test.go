package daemon

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestItemsThatStallHoldUpNoOthers(t *testing.T) {
	stalling := 2 * runtime.GOMAXPROCS(0)
	times := make([]atomic.Int32, stalling+1000)
	items := make([]int, len(times))
	for i := range items {
		items[i] = i
	}
	var quick, slow sync.WaitGroup
	quick.Add(len(items) - stalling)
	slow.Add(stalling)
	InTurn(items, func(i int) {
		if times[i].Add(1); i >= stalling {
			quick.Done()
			return
		}
		quick.Wait()
		slow.Done()
	})
	slow.Wait()
	for i := range times {
		if n := times[i].Load(); n != 1 {
			t.Errorf("item %d was done %d times", i, n)
		}
	}
}
