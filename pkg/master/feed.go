package master

import (
	"slices"
	"sync"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// maxFed bounds the records that are kept for watchers. One that falls further behind catches up from the state.
const maxFed = 1 << 15

// batchesAtOnce is all that a watcher who does not read keeps in memory.
const batchesAtOnce = 64

// feed passes changes of status from raft's goroutine to those who watch. While there are none it keeps nothing.
type feed struct {
	mu       sync.Mutex
	latest   *state.State
	watchers int
	batches  []batch
	first    int           // the number of batches[0]
	records  int           // in batches
	more     chan struct{} // closed by the next batch that has jobs; nil unless somebody waits for it
}

type batch struct {
	jobs  []*job.Job
	after api.Cursor
}

func cursorOf(s *state.State) api.Cursor {
	return api.Cursor{Epoch: s.Epoch, At: s.Now, Record: s.LastRecord}
}

func (f *feed) add(after *state.State, moved []*job.Job) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.latest = after; f.watchers == 0 {
		return
	}
	f.batches, f.records = append(f.batches, batch{moved, cursorOf(after)}), f.records+1+len(moved)
	for f.records > maxFed {
		f.first, f.records, f.batches = f.first+1, f.records-1-len(f.batches[0].jobs), f.batches[1:]
	}
	if f.more != nil && len(moved) > 0 {
		close(f.more)
		f.more = nil
	}
}

func (f *feed) join() (leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watchers++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.watchers--; f.watchers == 0 {
			f.batches, f.records = nil, 0
		}
	}
}

// now returns the state that the batch numbered next will follow. It is nil until an entry has been applied.
func (f *feed) now() (_ *state.State, next int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest, f.first + len(f.batches)
}

// from returns the batches from a number on, or if there are none yet, what tells of the next. It returns neither if some are gone.
func (f *feed) from(next int) ([]batch, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if next < f.first {
		return nil, nil
	} else if ready := f.batches[next-f.first:]; len(ready) > 0 {
		return slices.Clone(ready[:min(len(ready), batchesAtOnce)]), nil
	} else if f.more == nil {
		f.more = make(chan struct{})
	}
	return nil, f.more
}
