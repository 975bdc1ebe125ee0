package daemon

import (
	"runtime"
	"sync/atomic"
	"time"
)

// longestItem is how long one item may hold up those behind it.
const longestItem = 5 * time.Millisecond

// InTurn does something with each item, in the background. A few goroutines share them, since growing
// a stack for each would cost as much as the work. One that stalls is replaced.
func InTurn[T any](items []T, do func(T)) {
	workers := runtime.GOMAXPROCS(0)
	if len(items) <= workers {
		for _, item := range items {
			go do(item)
		}
		return
	}
	var taken atomic.Int64
	var work func()
	work = func() {
		relief := time.AfterFunc(longestItem, work)
		defer relief.Stop()
		for i := taken.Add(1); i <= int64(len(items)); i = taken.Add(1) {
			if do(items[i-1]); !relief.Reset(longestItem) {
				return
			}
		}
	}
	for range workers {
		go work()
	}
}
