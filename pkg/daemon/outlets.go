package daemon

import (
	"slices"
	"sync"
	"time"
)

// Outlets bounds the long answers that are on their way to each user, since each holds memory until it is read.
// A user who needs one more waits, and meanwhile their answers that nobody reads are cut off.
type Outlets struct {
	most  int
	stall time.Duration

	mu    sync.Mutex
	users map[string]*userOutlets
}

type userOutlets struct {
	open    []*Outlet
	waiting []*Outlet // the newest, which is last, goes first: a reader is likeliest to be there for it
}

// Outlet is the right to send one long answer.
type Outlet struct {
	of      *Outlets
	user    string
	cut     func()
	granted chan struct{}
	stalled bool // its write has lasted too long
	isCut   bool
	writes  int // counts their beginnings and ends, so that a late timer does nothing
}

// NewOutlets returns so many for each user. One whose write lasts for stall counts as not being read.
func NewOutlets(most int, stall time.Duration) *Outlets {
	return &Outlets{most: most, stall: stall, users: map[string]*userOutlets{}}
}

// TryOpen returns an outlet, or nil if the user has none free. cut must make a write fail, and must not block.
func (s *Outlets) TryOpen(user string, cut func()) *Outlet { return s.open(user, cut, false) }

// Open is TryOpen that waits for one.
func (s *Outlets) Open(user string, cut func()) *Outlet {
	o := s.open(user, cut, true)
	<-o.granted
	return o
}

func (s *Outlets) open(user string, cut func(), wait bool) *Outlet {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := s.users[user]
	if u == nil {
		u = &userOutlets{}
		s.users[user] = u
	}
	o := &Outlet{of: s, user: user, cut: cut, granted: make(chan struct{})}
	switch {
	case len(u.open) < s.most:
		u.grant(o)
	case wait:
		u.waiting = append(u.waiting, o)
		u.cutStalled()
	default:
		return nil
	}
	return o
}

func (u *userOutlets) grant(o *Outlet) {
	u.open = append(u.open, o)
	close(o.granted)
}

// cutStalled cuts off no more answers than there are calls that wait.
func (u *userOutlets) cutStalled() {
	wanted := len(u.waiting)
	for _, o := range u.open {
		if o.isCut {
			wanted--
		}
	}
	for _, o := range u.open {
		if wanted > 0 && o.stalled && !o.isCut {
			o.isCut = true
			o.cut()
			wanted--
		}
	}
}

// Write runs one write of the answer. A nil Outlet only does that.
func (o *Outlet) Write(write func() error) error {
	if o == nil {
		return write()
	}
	number := o.nextWrite()
	timer := time.AfterFunc(o.of.stall, func() { o.noteStall(number) })
	defer timer.Stop()
	defer o.nextWrite()
	return write()
}

func (o *Outlet) nextWrite() int {
	o.of.mu.Lock()
	defer o.of.mu.Unlock()
	o.stalled = false
	o.writes++
	return o.writes
}

func (o *Outlet) noteStall(write int) {
	o.of.mu.Lock()
	defer o.of.mu.Unlock()
	if o.writes == write {
		o.stalled = true
		o.of.users[o.user].cutStalled()
	}
}

// Close passes the outlet on. It may be nil.
func (o *Outlet) Close() {
	if o == nil {
		return
	}
	o.of.mu.Lock()
	defer o.of.mu.Unlock()
	u := o.of.users[o.user]
	u.open = slices.DeleteFunc(u.open, func(other *Outlet) bool { return other == o })
	if last := len(u.waiting) - 1; last >= 0 {
		u.grant(u.waiting[last])
		u.waiting = slices.Delete(u.waiting, last, last+1)
	} else if len(u.open) == 0 {
		delete(o.of.users, o.user)
	}
}
