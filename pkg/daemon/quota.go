package daemon

import (
	"io"
	"sync"
)

// Quota shares something out by user, so that one who floods a daemon keeps only their own calls waiting.
type Quota[User comparable] struct {
	most int

	mu    sync.Mutex
	users map[User]*share
}

type share struct {
	taken   int
	waiting []request // oldest first
}

type request struct {
	amount  int
	granted chan struct{}
}

// NewQuota returns a Quota of so much for each user.
func NewQuota[User comparable](most int) *Quota[User] {
	return &Quota[User]{most: most, users: map[User]*share{}}
}

// Take waits its turn for an amount, which Give must return.
func (q *Quota[User]) Take(user User, amount int) {
	if granted := q.claim(user, amount, true); granted != nil {
		<-granted
	}
}

// TryTake is Take that reports whether it could have the amount at once.
func (q *Quota[User]) TryTake(user User, amount int) bool { return q.claim(user, amount, false) == nil }

// claim returns nil if it has taken the amount.
func (q *Quota[User]) claim(user User, amount int, wait bool) (granted chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := q.users[user]
	if s == nil {
		s = &share{}
		q.users[user] = s
	}
	if len(s.waiting) == 0 && q.fits(s, amount) {
		s.taken += amount
		return nil
	}
	if granted = make(chan struct{}); wait {
		s.waiting = append(s.waiting, request{amount, granted})
	}
	return granted
}

func (q *Quota[User]) fits(s *share, amount int) bool {
	return s.taken == 0 || s.taken+amount <= q.most
}

// Give returns an amount that was taken.
func (q *Quota[User]) Give(user User, amount int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := q.users[user]
	for s.taken -= amount; len(s.waiting) > 0 && q.fits(s, s.waiting[0].amount); s.waiting = s.waiting[1:] {
		s.taken += s.waiting[0].amount
		close(s.waiting[0].granted)
	}
	if s.taken == 0 {
		delete(q.users, user)
	}
}

// smallRequest is what anyone may send without waiting.
const smallRequest = 64 << 10

// Gate returns a reader that takes one of the user's quota before it reads more than a small request. done returns it.
func (q *Quota[User]) Gate(user User, r io.Reader) (_ io.Reader, done func()) {
	g := &gate[User]{quota: q, user: user, reader: r}
	return g, func() {
		if g.taken {
			g.taken = false
			q.Give(user, 1)
		}
	}
}

type gate[User comparable] struct {
	quota  *Quota[User]
	user   User
	reader io.Reader
	read   int
	taken  bool
}

func (g *gate[User]) Read(p []byte) (int, error) {
	if !g.taken && g.read > smallRequest {
		g.quota.Take(g.user, 1)
		g.taken = true
	}
	n, err := g.reader.Read(p)
	g.read += n
	return n, err
}
